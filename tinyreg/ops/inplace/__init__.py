"""Operations that write into a tensor."""
