"""Names and limits that sitemaps.org and Google's extensions fix."""

SITEMAP_NS = "http://www.sitemaps.org/schemas/sitemap/0.9"
IMAGE_NS = "http://www.google.com/schemas/sitemap-image/1.1"
VIDEO_NS = "http://www.google.com/schemas/sitemap-video/1.1"
NEWS_NS = "http://www.google.com/schemas/sitemap-news/0.9"
XHTML_NS = "http://www.w3.org/1999/xhtml"

VALID_CHANGE_FREQS = ("always", "hourly", "daily", "weekly", "monthly", "yearly", "never")

MAX_ENTRIES = 50_000
MAX_NEWS_ENTRIES = 1000  # in a file that has any news
MAX_BYTES = 50 * 1024 * 1024
MIN_LOC_LENGTH = 12
MAX_URL_LENGTH = 2048
MAX_MEDIA_PER_URL = 1000
