//! Following single jobs, and building larger work from them.
