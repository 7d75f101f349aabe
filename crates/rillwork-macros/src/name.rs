//! The rule for names. It must agree with the one that `rillwork` applies at run time.

use syn::{Error, LitStr, Result};

const MAX_BYTES: usize = 128;

/// What is being named.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    Kind,
    Alias,
    Queue,
    Group,
}

impl Role {
    pub(crate) fn check(self, name: LitStr) -> Result<LitStr> {
        match self.fault(&name.value()) {
            Some(message) => Err(Error::new(name.span(), message)),
            None => Ok(name),
        }
    }

    pub(crate) fn check_all(self, names: Vec<LitStr>) -> Result<Vec<LitStr>> {
        let mut checked: Vec<LitStr> = Vec::new();
        for name in names {
            if checked.iter().any(|earlier| earlier.value() == name.value()) {
                return Err(Error::new(
                    name.span(),
                    format!("{:?} is listed twice; remove one", name.value()),
                ));
            }
            checked.push(self.check(name)?);
        }
        Ok(checked)
    }

    fn fault(self, name: &str) -> Option<String> {
        let (noun, punctuation) = match self {
            Self::Kind => ("a kind", "_-.:/"),
            Self::Alias => ("an alias", "_-.:/"),
            Self::Queue => ("a queue name", "_-.:/"),
            Self::Group => ("a group name", "_-./"),
        };
        if name.is_empty() {
            return Some(format!("{noun} cannot be empty; write a name or leave it out"));
        }
        if name.len() > MAX_BYTES {
            return Some(format!(
                "{noun} is at most {MAX_BYTES} bytes, and this is {}; shorten it",
                name.len()
            ));
        }
        let bad = name.chars().find(|c| !c.is_alphanumeric() && !punctuation.contains(*c))?;
        Some(format!(
            "{noun} cannot contain {bad:?}; use letters, digits and any of `{punctuation}`"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::Role;

    #[test]
    fn length_is_counted_in_bytes() {
        assert_eq!(Role::Kind.fault(&"é".repeat(64)), None);
        assert!(Role::Kind.fault(&("é".repeat(64) + "a")).is_some());
    }

    #[test]
    fn only_groups_refuse_a_colon() {
        for role in [Role::Kind, Role::Alias, Role::Queue] {
            assert_eq!(role.fault("a_b-c.d:e/9"), None);
        }
        assert_eq!(Role::Group.fault("a_b-c.d/9"), None);
        assert!(Role::Group.fault("a:b").is_some());
    }
}
