"""Reads robots.txt as Google does."""

import re
from collections.abc import Sequence

from protego import Protego

PAGE_CRAWLERS = ("Googlebot", "Bingbot")
STORY_CRAWLERS = (*PAGE_CRAWLERS, "Googlebot-News")
IMAGE_CRAWLERS = ("Googlebot-Image", "Bingbot")

_KNOWN_NAMES = {"*", *map(str.lower, STORY_CRAWLERS + IMAGE_CRAWLERS)}
# "di\w+" is Disallow, with the misspellings that crawlers accept.
_LINE = re.compile(r"\s*(?:user[- ]?agent[\s:]+(\*|[a-z_-]*)|(?:allow|di\w+)\b)", re.I)


class RobotsTxt:
    def __init__(self, text: str, failure: str = "") -> None:
        self.failure = failure
        """What the request gave, such as "answers 503", if crawlers keep off the site for it."""
        # Unlike Protego, Google ignores a version after a crawler's name, takes no mere prefix
        # for the name, and lets no line but a rule end a list of names.
        lines = []
        for line in text.lstrip("\ufeff").splitlines():
            if not (found := _LINE.match(line)):
                continue
            if (agent := found[1]) is not None:
                line = f"User-agent: {agent if agent.lower() in _KNOWN_NAMES else 'other'}"
            lines.append(line)
        self._rules = Protego.parse("\n".join(lines))

    def forbidden_to(self, url: str, crawlers: Sequence[str]) -> str:
        """Name those of the crawlers that may not fetch the URL, or return "" if all may."""
        return " and ".join(name for name in crawlers if not self._rules.can_fetch(url, name))
