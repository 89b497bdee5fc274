"""Times every instruction alone, to find the slow corners."""
