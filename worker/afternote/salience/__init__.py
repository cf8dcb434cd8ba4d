"""Document frequencies: of attributes, which weigh concepts, and of lines, which find a site's templates."""
