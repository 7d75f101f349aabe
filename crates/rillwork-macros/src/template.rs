//! A text with fields in braces, such as `"tenant-{tenant_id}"`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{Data, DeriveInput, Error, Ident, Index, LitStr, Member, Result};

/// It must agree with the limit that `rillwork` applies to a key at run time.
const MAX_BYTES: usize = 512;

pub(crate) struct Template {
    source: LitStr,
    /// A format string, with `{}` for each path.
    format: String,
    /// Each has at least one member.
    paths: Vec<Vec<Member>>,
}

impl Template {
    pub(crate) fn parse(source: LitStr) -> Result<Self> {
        let text = source.value();
        let fault = |message: &str| Error::new(source.span(), message);
        if text.trim().is_empty() {
            return Err(fault(
                "a key cannot be empty; write a text with fields in braces, as in \"order-{id}\"",
            ));
        }
        let (mut format, mut paths, mut fixed_bytes) = (String::new(), Vec::new(), 0);
        let mut rest = text.as_str();
        while let Some(next) = rest.chars().next() {
            if rest.starts_with("{{") || rest.starts_with("}}") {
                format.extend([next, next]);
                fixed_bytes += 1;
                rest = &rest[2..];
            } else if next == '{' {
                let (path, after) =
                    rest[1..].split_once('}').filter(|(path, _)| !path.contains('{')).ok_or_else(
                        || fault("a `{` is not closed; add `}`, or write `{{` for a plain brace"),
                    )?;
                paths.push(parse_path(path, &source)?);
                format.push_str("{}");
                rest = after;
            } else if next == '}' {
                return Err(fault("a `}` closes nothing; write `}}` for a plain brace"));
            } else {
                format.push(next);
                fixed_bytes += next.len_utf8();
                rest = &rest[next.len_utf8()..];
            }
        }
        if fixed_bytes > MAX_BYTES {
            return Err(fault(&format!(
                "a key is at most {MAX_BYTES} bytes, and this has {fixed_bytes} without its fields; shorten it"
            )));
        }
        Ok(Self { source, format, paths })
    }

    /// The method of `Job` called `name`, which fills the template in.
    pub(crate) fn method(&self, name: &str, input: &DeriveInput) -> Result<TokenStream> {
        let (text, name) = (self.filled(name, input)?, quote::format_ident!("{name}"));
        Ok(quote! {
            fn #name(&self) -> ::core::option::Option<::std::string::String> {
                ::core::option::Option::Some(#text)
            }
        })
    }

    /// Like `method`, for one that returns a list. It generates nothing if there are no templates.
    pub(crate) fn list_method(
        all: &[Self],
        name: &str,
        input: &DeriveInput,
    ) -> Result<TokenStream> {
        let texts = all.iter().map(|each| each.filled(name, input)).collect::<Result<Vec<_>>>()?;
        let name = quote::format_ident!("{name}");
        let method = quote! {
            fn #name(&self) -> ::std::vec::Vec<::std::string::String> {
                ::std::vec![#(#texts),*]
            }
        };
        Ok(if all.is_empty() { TokenStream::new() } else { method })
    }

    fn filled(&self, method: &str, input: &DeriveInput) -> Result<TokenStream> {
        for path in &self.paths {
            self.check_field(&path[0], method, input)?;
        }
        let format = LitStr::new(&self.format, self.source.span());
        let fields = self.paths.iter().map(|path| quote!(self #(.#path)*));
        Ok(quote!(::std::format!(#format #(, #fields)*)))
    }

    /// Checks only `a` in `{a.b}`, since a derive cannot see into other types. The compiler checks the rest.
    fn check_field(&self, member: &Member, method: &str, input: &DeriveInput) -> Result<()> {
        let (wanted, ident) = (name_of(member), &input.ident);
        let Data::Struct(data) = &input.data else {
            let message = format!(
                "`{ident}` is an enum, so it has no field `{wanted}`; \
                 give the key on each call, or write `impl Job` by hand with `fn {method}`"
            );
            return Err(Error::new(self.source.span(), message));
        };
        let names: Vec<_> = data.fields.members().map(|member| name_of(&member)).collect();
        if names.contains(&wanted) {
            return Ok(());
        }
        let message = if names.is_empty() {
            format!("`{ident}` has no fields, so `{{{wanted}}}` names nothing")
        } else {
            format!("`{ident}` has no field `{wanted}`; its fields are `{}`", names.join("`, `"))
        };
        Err(Error::new(self.source.span(), message))
    }
}

fn parse_path(path: &str, source: &LitStr) -> Result<Vec<Member>> {
    let members: Option<_> = path.split('.').map(|name| member(name.trim(), source)).collect();
    members.ok_or_else(|| {
        let message = format!(
            "`{{{path}}}` does not name a field; write one as in `{{id}}`, `{{order.id}}` or `{{0}}`"
        );
        Error::new(source.span(), message)
    })
}

fn member(name: &str, source: &LitStr) -> Option<Member> {
    let (name, span) = (name.strip_prefix("r#").unwrap_or(name), source.span());
    if name.starts_with(|first: char| first.is_ascii_digit()) {
        return Some(Member::Unnamed(Index { index: name.parse().ok()?, span }));
    }
    let is_word = name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if !is_word || ["_", "self", "Self", "super", "crate"].contains(&name) {
        return None;
    }
    let ident = Ident::parse_any.parse_str(name).ok()?;
    // Raw, so that `{type}` finds the field `r#type`.
    Some(Member::Named(Ident::new_raw(&ident.to_string(), span)))
}

fn name_of(member: &Member) -> String {
    match member {
        Member::Named(ident) => ident.unraw().to_string(),
        Member::Unnamed(index) => index.to_token_stream().to_string(),
    }
}

#[cfg(test)]
mod tests {
    use proc_macro2::Span;
    use syn::LitStr;

    use super::Template;

    #[test]
    fn the_fixed_text_must_fit_in_a_key() {
        let parse = |text: &str| Template::parse(LitStr::new(text, Span::call_site())).map(drop);
        let longest = "é".repeat(255) + "{{{id}}}";
        assert!(parse(&longest).is_ok());
        assert!(parse(&(longest + "a")).unwrap_err().to_string().contains("has 513"));
    }
}
