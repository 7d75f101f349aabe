//! `#[derive(Job)]`.

use std::time::Duration;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Expr, Ident, LitStr, Result, Type};

use crate::attr::{self, Key};
use crate::name::Role;
use crate::value::{Value, is_negative};

#[derive(Default)]
struct Settings {
    kind: Option<LitStr>,
    aliases: Vec<LitStr>,
    output: Option<Type>,
    /// Calls to chain onto `JobOptions::new()`.
    options: TokenStream,
}

impl Settings {
    fn option(&mut self, builder: &str, argument: impl ToTokens) {
        let builder = Ident::new(builder, Span::call_site());
        self.options.extend(quote!(.#builder(#argument)));
    }
}

const KEYS: &[Key<Settings>] = &[
    Key {
        name: "kind",
        example: r#""welcome""#,
        read: |job, value| Role::Kind.check(value.string()?).map(|kind| job.kind = Some(kind)),
    },
    Key {
        name: "aliases",
        example: r#"["old-name"]"#,
        read: |job, value| {
            Role::Alias.check_all(value.strings()?).map(|aliases| job.aliases = aliases)
        },
    },
    Key {
        name: "queue",
        example: r#""mail""#,
        read: |job, value| {
            Role::Queue.check(value.string()?).map(|queue| job.option("queue", queue))
        },
    },
    Key {
        name: "groups",
        example: r#"["mailers", "audit"]"#,
        read: |job, value| {
            Role::Group
                .check_all(value.strings()?)
                .map(|all| job.option("groups", quote!(&[#(#all),*])))
        },
    },
    Key {
        name: "shards",
        example: "8",
        read: |job, value| value.number(1..=256_u16).map(|n| job.option("shards", n)),
    },
    Key {
        name: "max_retries",
        example: "5",
        read: |job, value| value.number(0..=u32::MAX).map(|n| job.option("max_retries", n)),
    },
    Key {
        name: "backoff",
        example: r#""1s""#,
        read: |job, value| backoff(value).map(|b| job.option("backoff", b)),
    },
    Key {
        name: "timeout",
        example: r#""30s""#,
        read: |job, value| timeout(value).map(|t| job.option("timeout", t)),
    },
    Key {
        name: "output",
        example: "String",
        read: |job, value| value.ty().map(|ty| job.output = Some(ty)),
    },
];

pub(crate) fn expand(input: &DeriveInput) -> Result<TokenStream> {
    check_shape(input)?;
    let Settings { kind, aliases, output, options } =
        attr::parse(attr::on_type(input, "job")?, KEYS)?;
    let kind = kind.map_or_else(|| default_kind(&input.ident), Ok)?;
    if let Some(alias) = aliases.iter().find(|alias| alias.value() == kind.value()) {
        let message =
            format!("{:?} is already this job's kind; list only its former names", alias.value());
        return Err(Error::new(alias.span(), message));
    }

    let ident = &input.ident;
    let where_clause = &input.generics.where_clause;
    let output = output.map_or_else(|| quote!(()), Type::into_token_stream);
    Ok(quote! {
        #[automatically_derived]
        impl ::rillwork::Job for #ident #where_clause {
            const KIND: &'static ::core::primitive::str = #kind;
            const ALIASES: &'static [&'static ::core::primitive::str] = &[#(#aliases),*];
            const OPTIONS: ::rillwork::JobOptions = ::rillwork::JobOptions::new() #options;
            type Output = #output;
        }
    })
}

fn check_shape(input: &DeriveInput) -> Result<()> {
    if let Data::Union(data) = &input.data {
        return Err(Error::new_spanned(
            data.union_token,
            "a union cannot be a job; use a struct or an enum",
        ));
    }
    if input.generics.type_params().next().is_some()
        || input.generics.const_params().next().is_some()
    {
        let message = "cannot derive `Job` for a generic type, because its instances would share one kind; \
                       write `impl Job` by hand for each instance, with a `KIND` of its own";
        return Err(Error::new_spanned(&input.generics, message));
    }
    if let Some(lifetime) = input.generics.lifetimes().next() {
        let message = "a job is stored, so it cannot borrow; remove the lifetime and use owned fields such as `String`";
        return Err(Error::new_spanned(lifetime, message));
    }
    Ok(())
}

fn default_kind(ident: &Ident) -> Result<LitStr> {
    Role::Kind.check(LitStr::new(&ident.unraw().to_string(), ident.span())).map_err(|fault| {
        Error::new(
            ident.span(),
            format!(
                "the type's name is its kind unless you add `#[job(kind = \"...\")]`, and {fault}"
            ),
        )
    })
}

fn backoff(value: &Value<'_>) -> Result<TokenStream> {
    let expr = value.expr()?;
    // No literal is a `Backoff`, so `backoff = 5` is a miswritten duration.
    if matches!(expr, Expr::Lit(_)) || is_negative(&expr) {
        let base = duration_tokens(value.duration_from(expr)?.0);
        return Ok(quote!(::rillwork::Backoff::exponential(#base)));
    }
    Ok(expr.into_token_stream())
}

fn timeout(value: &Value<'_>) -> Result<TokenStream> {
    let (timeout, span) = value.duration()?;
    if timeout.is_zero() {
        return Err(Error::new(
            span,
            "a zero timeout would fail every attempt; give a longer one, or remove `timeout` for the default",
        ));
    }
    Ok(duration_tokens(timeout))
}

fn duration_tokens(duration: Duration) -> TokenStream {
    let (secs, nanos) = (duration.as_secs(), duration.subsec_nanos());
    quote!(::core::time::Duration::new(#secs, #nanos))
}
