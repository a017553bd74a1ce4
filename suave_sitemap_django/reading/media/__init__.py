"""Images and videos: from methods, from Media declarations and from attachments."""
