use rillwork::Job;

#[derive(Job)]
#[job(kind = "")]
struct Case1;

#[derive(Job)]
#[job(kind = "send mail")]
struct Case2;

#[derive(Job)]
#[job(queue = "{mail}")]
struct Case3;

#[derive(Job)]
#[job(aliases = ["fine", "old*"])]
struct Case4;

#[derive(Job)]
#[job(groups = ["eu:mailers"])]
struct Case5;

#[derive(Job)]
#[job(groups = ["a", "b", "a"])]
struct Case6;

#[derive(Job)]
#[job(aliases = ["old", "old"])]
struct Case7;

#[derive(Job)]
#[job(aliases = ["welcome"], kind = "welcome")]
struct Case8;

#[derive(Job)]
#[job(aliases = ["Case9"])]
struct Case9;

#[derive(Job)]
#[job(queue = "長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長長")]
struct Case10;

#[derive(Job)]
struct Col·lecta;

fn main() {}
