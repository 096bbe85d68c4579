"""Model folders and projects: their files, and how each platform builds and flashes them."""
