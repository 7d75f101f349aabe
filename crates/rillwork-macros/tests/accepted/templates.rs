use rillwork::Job;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Order {
    id: u64,
    r#ref: (char, String),
}

#[derive(Serialize, Deserialize, Job)]
#[job(key = "tenant-{tenant_id}", unique = "{order.id}/{ order.ref.1 }/{r#type}{type}")]
struct Named {
    tenant_id: u32,
    order: Order,
    r#type: char,
}

#[derive(Serialize, Deserialize, Job)]
#[job(key = "{{{1}}} größe {{0}}")]
struct Tuple(u8, String);

#[derive(Serialize, Deserialize, Job)]
#[job(unique = "{{only}}")]
enum Constant {
    One,
}

macro_rules! keyed {
    ($name:ident, $field:ident, $key:expr) => {
        #[derive(Serialize, Deserialize, Job)]
        #[job(key = $key)]
        struct $name {
            $field: u8,
        }
    };
}
keyed!(FromMacro, id, "#{id}");

#[track_caller]
fn assert_keys(job: &impl Job, key: Option<&str>, unique_key: Option<&str>) {
    assert_eq!((job.key().as_deref(), job.unique_key().as_deref()), (key, unique_key));
}

#[test]
fn a_template_is_filled_with_named_nested_and_raw_fields() {
    let order = Order { id: 42, r#ref: ('a', "b".into()) };
    let job = Named { tenant_id: 7, order, r#type: 'x' };
    assert_keys(&job, Some("tenant-7"), Some("42/b/xx"));
    assert_keys(&FromMacro { id: 3 }, Some("#3"), None);
}

#[test]
fn doubled_braces_and_braces_in_a_field_stay_text() {
    assert_keys(&Tuple(1, "{0}".into()), Some("{{0}} größe {0}"), None);
    assert_keys(&Constant::One, None, Some("{only}"));
}
