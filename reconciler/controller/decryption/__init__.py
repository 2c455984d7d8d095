"""Decrypts the Secrets that SOPS has encrypted, just before they are applied."""
