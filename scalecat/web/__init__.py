"""The labelling page's server: its routes and guards, the labels on disk, the live model, Audit and Finish."""
