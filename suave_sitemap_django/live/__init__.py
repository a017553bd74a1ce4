"""Live updates: the marks that edits leave, and the watcher that publishes them."""
