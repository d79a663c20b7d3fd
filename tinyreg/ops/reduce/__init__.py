"""Operations over dimensions."""
