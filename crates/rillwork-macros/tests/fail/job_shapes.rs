use rillwork::Job;

#[derive(Job)]
struct OnField {
    #[job(kind = "a")]
    to: String,
}

#[derive(Job)]
enum OnVariant {
    #[job(kind = "a")]
    This,
}

#[derive(Job)]
enum OnVariantField {
    This(#[job(kind = "a")] u8),
}

#[derive(Job)]
union Either {
    number: u8,
}

#[derive(Job)]
struct Generic<T>(T);

#[derive(Job)]
struct Borrowed<'a>(&'a str);

fn main() {}
