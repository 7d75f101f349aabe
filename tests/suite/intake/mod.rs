//! What gets into a queue, and the other ways of taking it out.
