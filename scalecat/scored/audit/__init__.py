"""Audits: a random sample of the pile that a person labels. It belongs to no model. In the order of the work:

sampling      which documents a sheet asks for
design        what each row of the sheet says of its draw
undesigned    the same, recovered for a sheet from before there was such a column
coverage      where the documents that were drawn from lie in today's pile
sheets        filled sheets, checked and found in the pile
sample        their rows with weights, true classes and what a model says of them
estimates     plain functions of arrays: the sample, and scores with their intervals
calibration   what the model's probabilities are worth by the audit
totals        documents per class in the whole pile
pooling       those totals, shared out among groups
scores        accuracy, precision and recall from those
"""
