"""Audits: a random sample that a person labels, and the figures that it supports.

sampling, estimates   plain functions of arrays: which documents to ask for, and what their labels say
pile, groups          the passes over a pile, and the column that it is counted by
sheet                 a filled sheet, matched with the draw that it came from
figures               what `count` and `evaluate` return
"""
