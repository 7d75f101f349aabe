//! Checks a database's URL before sqlx sees it, so that no error or log line can quote a password.

use url::Url;

use crate::{
    Dialect,
    error::{Error, ErrorKind, Result},
};

const FORMS: &str = "write postgres://USER:PASSWORD@HOST/DATABASE, mysql://USER:PASSWORD@HOST/DATABASE or sqlite:FILE, \
                     and percent-encode any of / ? # @ in the password";

/// Gives the URL with the scheme that sqlx expects.
pub(super) fn read(url: &str) -> Result<(Dialect, String)> {
    let (scheme, rest) = url.trim().split_once(':').ok_or_else(|| invalid("has no scheme"))?;
    // SQLAlchemy names its driver there too, as in `postgresql+psycopg`.
    let scheme = scheme.split_once('+').map_or(scheme, |(scheme, _)| scheme);
    let dialect: Dialect = scheme.parse().map_err(|_| invalid("has an unknown scheme"))?;
    let url = format!("{dialect}:{rest}");
    if dialect != Dialect::Sqlite {
        let parsed =
            Url::parse(&url).map_err(|error| invalid(&format!("cannot be read ({error})")))?;
        // An unencoded `/`, `?` or `#` cuts a password short, and its rest then turns up in another part of the URL.
        let has_stray_part = parsed.fragment().is_some()
            || parsed.path().contains('@')
            || parsed.query_pairs().any(|(name, _)| name.contains('@'))
            || (parsed.username().is_empty() && parsed.port().is_some() && rest.contains('@'));
        if !rest.starts_with("//") || has_stray_part {
            return Err(invalid("is ambiguous"));
        }
    }
    Ok((dialect, url))
}

pub(super) fn invalid(why: &str) -> Error {
    Error::new(ErrorKind::InvalidUrl, format!("the database's URL {why}; {FORMS}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_are_read() -> Result<()> {
        assert_eq!(
            read(" PostgreSQL+psycopg://a:b@h/d\n")?,
            (Dialect::Postgres, "postgres://a:b@h/d".into())
        );
        assert_eq!(
            read("mariadb://a:b@c@h/d?x=a@b")?,
            (Dialect::MySql, "mysql://a:b@c@h/d?x=a@b".into())
        );
        assert_eq!(read("sqlite3:a@b.db")?, (Dialect::Sqlite, "sqlite:a@b.db".into()));
        Ok(())
    }

    #[test]
    fn a_password_that_is_not_encoded_is_refused_and_not_shown() {
        for password in [
            "77/hunter",
            "77?hunter",
            "77#hunter",
            "hunter/2",
            "p@ss?hunter",
            "77?hunter=2",
            "77/x?y=hunter",
        ] {
            let error = read(&format!("postgres://app:{password}@host/db"))
                .expect_err(password)
                .to_string();
            assert!(error.contains("percent-encode") && !error.contains("hunter"), "{error}");
        }
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate_text;

    use super::*;

    proptest! {
        #![proptest_config(testbed::seeded!())]

        #[test]
        fn a_url_is_read_the_same_again_or_refused_without_its_password(
            valid in prop::sample::select(vec!["postgres+x://a:hunter@h:5432/d?x=1", "mysql://a:hunter@[::1]/d"]),
            seed: u64,
        ) {
            match read(&mutate_text(valid, seed)) {
                Ok((dialect, url)) => assert_eq!(read(&url).unwrap(), (dialect, url)),
                Err(error) => {
                    let why = error.to_string();
                    assert!(why.contains(FORMS) && !why.contains("hunter"), "{why}");
                }
            }
        }
    }
}
