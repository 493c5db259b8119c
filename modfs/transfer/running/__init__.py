"""Carrying a plan out, on threads, helper processes or an executor."""
