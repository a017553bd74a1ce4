"""What several layers share: batches of pages, problems, and helpers for queries."""
