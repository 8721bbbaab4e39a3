"""The work of the commands, a file each. The command line and the labelling page both call these functions."""
