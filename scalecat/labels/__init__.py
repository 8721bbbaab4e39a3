"""What people said of documents: the classes, and one rule each for matching, spelling and overruling."""
