"""What follows a commit and leaves the database: exported files, and IndexNow."""
