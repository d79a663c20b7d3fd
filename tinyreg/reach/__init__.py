"""What a piece of Python can read: one walk, and the questions that are asked of it."""

from tinyreg.reach.facts import digest, facts, is_part
from tinyreg.reach.origin import is_ours, is_users
from tinyreg.reach.walk import Walk
