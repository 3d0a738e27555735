"""From users' tables to binned matrices."""
