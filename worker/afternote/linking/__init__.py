"""From findings to ranked links: candidates, their pages, ranking, and the reasons given."""
