"""The commands of the page of recipes."""

from tests.support.pages import command_lines

PAGE = "docs/log-recipes.md"


def recipe(command, word):
    """Return the arguments of the page's one use of a command that has this word in it."""
    (found,) = (line for line, _ in command_lines(PAGE) if line[0] == command and word in " ".join(line))
    return found
