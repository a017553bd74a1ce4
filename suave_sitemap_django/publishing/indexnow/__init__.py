"""IndexNow: which URLs a build changes, their queue, and posting it."""
