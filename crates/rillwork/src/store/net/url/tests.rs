use std::fmt::Write;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::seeded;

const SECRET: &str = "hunter2";

/// Everything that was read, with the defaults left out.
fn summary(url: &Url) -> String {
    let list = |all: &[Address]| all.iter().map(Address::to_string).collect::<Vec<_>>().join(",");
    let login = |label: &str, given: Option<&Credentials>| {
        given.map_or_else(String::new, |Credentials { user, password }| {
            format!(" {label}={}:{password}", user.as_deref().unwrap_or_default())
        })
    };
    let mut text = match &url.topology {
        Topology::Single(address) => address.to_string(),
        Topology::Cluster(seeds) => format!("cluster {}", list(seeds)),
        Topology::Sentinel { sentinels, service, credentials } => {
            format!("sentinel {} {service}{}", list(sentinels), login("own", credentials.as_ref()))
        }
    };
    text += &login("login", url.credentials.as_ref());
    if url.database != 0 {
        write!(text, " db={}", url.database).unwrap();
    }
    if let Some(TlsOptions { ca, identity, verification }) = &url.tls {
        text += match verification {
            Verification::Full => " tls",
            Verification::AnyName => " tls for any name",
            Verification::None => " tls unverified",
        };
        text.extend(ca.iter().map(|ca| format!(" ca={ca}")));
        text.extend(identity.iter().map(|(cert, key)| format!(" identity={cert},{key}")));
    }
    text.extend(url.prefix.iter().map(|prefix| format!(" prefix={prefix}")));
    text
}

const ACCEPTED: &[(&str, &str)] = &[
    ("redis://h", "h:6379"),
    ("redis://h:7000/", "h:7000"),
    ("\u{feff} REDIS://H:7000/3/\r\n", "h:7000 db=3"),
    ("valkey://my_host.internal?db=255", "my_host.internal:6379 db=255"),
    ("redis://[::1]", "[::1]:6379"),
    ("rediss://[::1]:7000/1", "[::1]:7000 db=1 tls"),
    ("redis://:@h", "h:6379"),
    ("redis://:p@h", "h:6379 login=:p"),
    ("redis://u:@h", "h:6379 login=u:"),
    ("redis://u%40x:p%2F%3F%23%25%C3%A9@h", "h:6379 login=u@x:p/?#%é"),
    ("redis://u:a@b:c+d=,50%@h", "h:6379 login=u:a@b:c+d=,50%"),
    ("redis://h?user=u&pass=a+b==&database=2&", "h:6379 login=u:a+b== db=2"),
    ("redis://h/2?db=2&prefix=shop", "h:6379 db=2 prefix=shop"),
    ("rediss://h", "h:6379 tls"),
    ("valkeys://h", "h:6379 tls"),
    ("redis+tls://h", "h:6379 tls"),
    ("redis://h?ssl=True", "h:6379 tls"),
    ("redis://h?tls=false", "h:6379"),
    ("rediss://h?ca=/a&cert=/b&key=/c", "h:6379 tls ca=/a identity=/b,/c"),
    (
        "rediss://h?ssl_ca_certs=/a&ssl_certfile=/b&ssl_keyfile=/c",
        "h:6379 tls ca=/a identity=/b,/c",
    ),
    ("redis://p@h", "h:6379 login=:p"),
    ("redis://u@h?password=p", "h:6379 login=u:p"),
    ("redis://h?family=0&protocol=3&socket_timeout=5&maxRetriesPerRequest=null", "h:6379"),
    ("redis://h?password=p&health_check_interval=30&dial_timeout=3s", "h:6379 login=:p"),
    ("rediss://h?ssl_cert_reqs=required", "h:6379 tls"),
    ("rediss://h?ssl_cert_reqs=CERT_OPTIONAL&skip_verify=false", "h:6379 tls"),
    ("rediss://h?ssl_cert_reqs=none", "h:6379 tls unverified"),
    ("rediss://h/0?ssl_cert_reqs=CERT_NONE&ssl_check_hostname=False", "h:6379 tls unverified"),
    ("rediss://h?ssl_cert_reqs=ssl.CERT_NONE", "h:6379 tls unverified"),
    ("rediss://h?skip_verify=true", "h:6379 tls unverified"),
    ("redis://h?tls=true&tls.rejectUnauthorized=false", "h:6379 tls unverified"),
    ("rediss://h?tls[rejectUnauthorized]=false", "h:6379 tls unverified"),
    ("rediss://h/#insecure", "h:6379 tls unverified"),
    ("rediss://h:1#insecure", "h:1 tls unverified"),
    ("rediss://h?ssl_check_hostname=false", "h:6379 tls for any name"),
    ("rediss://h?verifyPeer=CA", "h:6379 tls for any name"),
    ("h:6380,password=a+b/%41=,ssl=True,abortConnect=False", "h:6380 login=:a+b/%41= tls"),
    ("redis+socket:///run/r.sock?virtual_host=2", "/run/r.sock db=2"),
    ("redis+cluster://h/1", "cluster h:6379 db=1"),
    ("sentinel://:p@a:1/2;sentinel://:p@b/2?master_name=m", "sentinel a:1,b:26379 m login=:p db=2"),
    ("unix:///run/a%20b.sock", "/run/a b.sock"),
    ("unix:///run/r.sock/", "/run/r.sock"),
    ("redis+unix:///run/r@1.sock?db=1&pass=p", "/run/r@1.sock login=:p db=1"),
    ("redis+socket://u:p@/run/r.sock", "/run/r.sock login=u:p"),
    ("redis+cluster://a,b:7001/0", "cluster a:6379,b:7001"),
    ("rediss-cluster://:p@a?node=b:1&addr=[::1]:2", "cluster a:6379,b:1,[::1]:2 login=:p tls"),
    ("redis+sentinel://a,b:1/main", "sentinel a:26379,b:1 main"),
    ("rediss+sentinel://u:p@a/main/4", "sentinel a:26379 main login=u:p db=4 tls"),
    ("redis-sentinel://a/4?sentinelServiceName=m&node=b", "sentinel a:26379,b:26379 m db=4"),
    ("redis+sentinel://a?master_name=7&sentinel_password=s", "sentinel a:26379 7 own=:s"),
    ("redis+sentinel://a/m?sentinelUsername=u&sentinelPassword=s", "sentinel a:26379 m own=u:s"),
];

const REFUSED: &[(&str, &str)] = &[
    (" \n", "empty"),
    ("\"redis://h\"", "quotation mark"),
    ("redis://h\n:7000", "line break"),
    ("h:6379", "must start with redis://"),
    ("h:6380,password=hunter2", "must start with redis://"),
    ("h:6380,password=a,hunter2,ssl=True", "NAME=VALUE"),
    ("redis-cli -a hunter2 -u redis://h", "must start with redis://"),
    ("https://h", "`https://` is not one of"),
    ("redis+cluster+sentinel://h", "is not one of"),
    ("redis://", "host is not valid"),
    ("redis://::1", "host is not valid"),
    ("redis://h;password=hunter2", "options go after a `?`"),
    ("redis+cluster://h:6380,password=hunter2", "options go after a `?`"),
    ("redis://h:0", "port"),
    ("redis://h:65536", "port"),
    ("redis://u:hunter2", "port"),
    ("redis://a,b", "redis+cluster://"),
    ("redis://h?user=hunter2", "`username` but no `password`"),
    ("redis://:a/hunter2@h", "%2F"),
    ("redis://:a?hunter2@h", "%3F"),
    ("redis://:a#hunter2@h", "%23"),
    ("redis://:hunter2%ff@h", "%25"),
    ("rediss://h/#secure", "`#`"),
    ("redis://h/#insecure", "`skip_verify` does not fit"),
    ("redis://h/256", "0 to 255"),
    ("redis://h/one", "0 to 255"),
    ("redis://h/1/2", "goes on after the database"),
    ("redis://h/1?db=2", "two different values for `db`"),
    ("redis://:hunter2@h?password=other", "two different values for `password`"),
    ("redis://h?password=a&hunter2=b", "%26"),
    ("redis://h?hunter2", "NAME=VALUE"),
    ("redis://h?password:hunter2==", "NAME=VALUE"),
    ("redis://h?prefix=a?password=hunter2", "second `?`"),
    ("rediss://h?ssl_ca_path=/certs", "\"ssl_ca_path\" is not one of"),
    ("rediss://h?ssl_cert_reqs=", "`required` or `none`"),
    ("rediss://h?skip_verify=maybe", "true or false"),
    ("rediss://h?ssl_cert_reqs=required&skip_verify=1", "disagree"),
    ("redis://h?ssl_cert_reqs=required", "`ssl_cert_reqs` does not fit"),
    ("sentinel://a;sentinel://b", "`?master_name=SERVICE`"),
    ("sentinel://:hunter2@a/m;sentinel://:other@b/m", "two different values for `password`"),
    ("sentinel://a/m/1;sentinel://b/m/2", "different paths"),
    ("rediss://h?tls=false", "agree with the scheme"),
    ("rediss://h?cert=/b", "go together"),
    ("redis://h?ca=/a", "`ca` does not fit"),
    ("redis://h?node=b", "`node` does not fit"),
    ("redis://h?service=m", "`service` does not fit"),
    ("redis+cluster://h?sentinel_password=hunter2", "`sentinel_password` does not fit"),
    ("redis+sentinel://h/0", "names no service"),
    ("unix://run/r.sock", "three slashes"),
    ("rediss+unix:///run/r.sock", "TLS does not work over a Unix socket"),
];

#[test]
fn spellings_of_other_clients_are_read() {
    for (text, wanted) in ACCEPTED {
        let read = Url::parse(text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(summary(&read), *wanted, "{text:?}");
    }
}

#[test]
fn what_would_be_misread_is_refused_by_name() {
    for (text, wanted) in REFUSED {
        let error = Url::parse(text).expect_err(text);
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::InvalidUrl);
        assert!(message.contains(wanted) && !message.contains(SECRET), "{text:?}: {message}");
    }
}

/// Text made of what means something in a URL.
fn noise(most: usize) -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &[
        ":", "/", "?", "#", "@", "&", "=", ",", ";", "[", "]", "%", "%2", "%ff", "+", " ", "\n",
        "://", "é", "a", "7", "db=", "node=", "redis", "unix",
    ];
    vec(select(PIECES), 0..=most).prop_map(|pieces| pieces.concat())
}

/// URLs with `PASSWORD` in each place that takes one.
fn template() -> impl Strategy<Value = &'static str> {
    const TEMPLATES: &[&str] = &[
        "redis://:PASSWORD@h",
        "rediss://u:PASSWORD@h:7000/1?prefix=p",
        "redis://PASSWORD@h",
        "redis://h?password=PASSWORD",
        "unix://:PASSWORD@/r.sock",
        "unix:///r.sock?db=1&pass=PASSWORD",
        "redis+cluster://:PASSWORD@a,b",
        "redis+sentinel://:PASSWORD@a,b/m",
        "redis+sentinel://a/m?sentinel_password=PASSWORD",
    ];
    select(TEMPLATES)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, ..seeded() })]

    #[test]
    fn a_password_that_was_not_escaped_reaches_no_error(
        template in template(), before in noise(3), after in noise(3),
    ) {
        let text = template.replace("PASSWORD", &format!("{before}{SECRET}{after}"));
        if let Err(error) = Url::parse(&text) {
            prop_assert!(!format!("{error:?}").contains(SECRET), "{text:?}: {error}");
        }
    }

    #[test]
    fn fuzzing_a_connection_string_shows_no_password(
        seed: u64, before in noise(3), after in noise(3),
    ) {
        let rest = testbed::fuzz::mutate_text("ssl=True,abortConnect=False,defaultDatabase=1", seed);
        let text = format!("h:6380,password={before}{SECRET}{after},{rest}");
        let shown = format!("{:?}", Url::parse(&text));
        prop_assert!(!shown.contains(SECRET), "{text:?}: {shown}");
    }

    #[test]
    fn an_escaped_password_is_read_exactly_and_never_shown(
        template in template(), before in any::<String>(), after in noise(3),
    ) {
        let password = format!("{before}{SECRET}{after}");
        let escaped = utf8_percent_encode(&password, NON_ALPHANUMERIC).to_string();
        let url = Url::parse(&template.replace("PASSWORD", &escaped))?;
        prop_assert!(summary(&url).contains(&[":", &password].concat()));
        prop_assert!(!format!("{url:?}").contains(SECRET), "{url:?}");
    }

    #[test]
    fn no_text_turns_tls_off_or_panics(
        scheme in select(&["rediss", "valkeys+cluster", "rediss+sentinel", "redis", "unix", ""][..]),
        rest in prop_oneof![noise(10), any::<String>()],
    ) {
        match Url::parse(&format!("{scheme}://{rest}")) {
            Ok(url) => prop_assert_eq!(
                url.tls.map(|tls| tls.verification),
                (!["redis", "unix"].contains(&scheme)).then_some(Verification::Full)
            ),
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::InvalidUrl),
        }
    }
}
