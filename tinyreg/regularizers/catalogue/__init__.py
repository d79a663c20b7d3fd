"""The built-in regularizers. They use the same protocol as a user's own."""
