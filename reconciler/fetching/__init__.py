"""Brings charts and Kustomize bases from elsewhere into a cache on disk.

A renderer names what it needs as a `Source`, and gets files or the reason why there are none yet.
Nothing else in a load uses the network. Start at `fetcher.py`.
"""
