//! Producing, working, failing and inspecting, while nothing goes wrong around them.
