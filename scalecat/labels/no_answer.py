"""What stands in place of a class. This module imports nothing, so that `info` starts quickly."""

NO_ANSWER = "(no answer)"
