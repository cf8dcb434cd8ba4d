"""Works out, when a library is compiled, what each of a site's own pages is about and whom it is for."""
