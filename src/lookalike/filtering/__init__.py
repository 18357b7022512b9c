"""Filters on metadata: `parsing` reads conditions, and `binding` turns them into the typed `tree` by the `operators`.

All of a filter's meaning, and every refusal, is here. The store and the vector databases only translate the leaves.
"""
