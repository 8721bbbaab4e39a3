"""The labelling page's server: routes, guards and the labels on disk. The learning is in `live/`."""
