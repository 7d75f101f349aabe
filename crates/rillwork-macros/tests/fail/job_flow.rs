use rillwork::Job;

#[derive(Job)]
#[job(priority = "urgent")]
struct Case1;

#[derive(Job)]
#[job(priority = 1)]
struct Case2;

#[derive(Job)]
#[job(unique_for = "10m")]
struct Case3;

#[derive(Job)]
#[job(key = "a", debounce = "5s")]
struct Case4;

#[derive(Job)]
#[job(unique = "a", unique_for = "10m", debounce = "5s")]
struct Case5;

#[derive(Job)]
#[job(unique = "a", unique_for = "0s")]
struct Case6;

#[derive(Job)]
#[job(unique = "a", debounce = "0ms")]
struct Case7;

#[derive(Job)]
#[job(expires_in = "0s")]
struct Case8;

#[derive(Job)]
#[job(track_for = "0s")]
struct Case9;

#[derive(Job)]
#[job(expires_in = 60)]
struct Case10;

fn main() {}
