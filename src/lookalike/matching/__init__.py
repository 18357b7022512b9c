"""Checking pairs of pictures more closely than their vectors do."""
