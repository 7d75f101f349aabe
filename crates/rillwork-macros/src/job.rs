//! `#[derive(Job)]`.

use std::time::Duration;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Expr, Ident, LitStr, Result, Type};

use crate::attr::{self, Key};
use crate::name::Role;
use crate::template::Template;
use crate::value::{Value, is_negative};

#[derive(Default)]
struct Settings {
    kind: Option<LitStr>,
    aliases: Vec<LitStr>,
    output: Option<Type>,
    key: Option<Template>,
    tenant: Option<Template>,
    tags: Vec<Template>,
    unique: Option<Template>,
    /// Which of `unique_for`, `unique_until_started` and `debounce` is given, and where.
    uniqueness: Option<(&'static str, Span)>,
    debounce: Option<Duration>,
    debounce_at_most: Option<(Duration, Span)>,
    /// Calls to chain onto `JobOptions::new()`.
    options: TokenStream,
}

impl Settings {
    fn option(&mut self, builder: &str, argument: impl ToTokens) {
        let builder = Ident::new(builder, Span::call_site());
        self.options.extend(quote!(.#builder(#argument)));
    }

    /// Sets a duration. Zero is refused, with `zero_would` as the error's account of what it would do.
    fn time(&mut self, value: &Value<'_>, zero_would: &str) -> Result<(Duration, Span)> {
        let (key, (time, span)) = (value.key(), value.duration()?);
        if time.is_zero() {
            let message =
                format!("a zero `{key}` would {zero_would}; give a longer time, or remove `{key}`");
            return Err(Error::new(span, message));
        }
        self.option(key, duration_tokens(time));
        Ok((time, span))
    }

    fn unique_time(&mut self, value: &Value<'_>) -> Result<Duration> {
        let (time, span) = self.time(value, "let every duplicate through")?;
        self.uniqueness(value.key(), span).map(|()| time)
    }

    fn uniqueness(&mut self, key: &'static str, span: Span) -> Result<()> {
        match self.uniqueness.replace((key, span)) {
            Some((other, _)) => {
                let message = format!(
                    "`{other}` and `{key}` treat a duplicate in different ways; remove one"
                );
                Err(Error::new(span, message))
            }
            None => Ok(()),
        }
    }

    fn check_debounce(&self) -> Result<()> {
        match (self.debounce_at_most, self.debounce) {
            (Some((_, span)), None) => {
                Err(Error::new(span, "`debounce_at_most` limits a `debounce`; add one"))
            }
            (Some((most, span)), Some(delay)) if most < delay => {
                Err(Error::new(span, "`debounce_at_most` must be at least as long as `debounce`"))
            }
            _ => Ok(()),
        }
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
        name: "former_queues",
        example: r#"["old-queue"]"#,
        read: |job, value| {
            Role::Queue
                .check_all(value.strings()?)
                .map(|all| job.option("former_queues", quote!(&[#(#all),*])))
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
        read: |job, value| value.number(1..=256_usize).map(|n| job.option("shards", n)),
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
        read: |job, value| job.time(value, "fail every attempt").map(drop),
    },
    Key {
        name: "priority",
        example: r#""high""#,
        read: |job, value| priority(value).map(|p| job.option("priority", p)),
    },
    Key {
        name: "key",
        example: r#""account-{account_id}""#,
        read: |job, value| Template::parse(value.string()?).map(|key| job.key = Some(key)),
    },
    Key {
        name: "tenant",
        example: r#""{customer_id}""#,
        read: |job, value| Template::parse(value.string()?).map(|name| job.tenant = Some(name)),
    },
    Key {
        name: "tags",
        example: r#"["order-{order_id}"]"#,
        read: |job, value| {
            let tags: Result<_> = value.strings()?.into_iter().map(Template::parse).collect();
            tags.map(|tags| job.tags = tags)
        },
    },
    Key {
        name: "unique",
        example: r#""{order.id}""#,
        read: |job, value| Template::parse(value.string()?).map(|key| job.unique = Some(key)),
    },
    Key {
        name: "unique_for",
        example: r#""10m""#,
        read: |job, value| job.unique_time(value).map(drop),
    },
    Key {
        name: "unique_until_started",
        example: "",
        read: |job, value| {
            job.option(value.key(), quote!());
            job.uniqueness(value.key(), value.key_span())
        },
    },
    Key {
        name: "debounce",
        example: r#""5s""#,
        read: |job, value| job.unique_time(value).map(|delay| job.debounce = Some(delay)),
    },
    Key {
        name: "debounce_at_most",
        example: r#""1m""#,
        read: |job, value| {
            job.time(value, "debounce nothing").map(|most| job.debounce_at_most = Some(most))
        },
    },
    Key {
        name: "expires_in",
        example: r#""5m""#,
        read: |job, value| job.time(value, "let no job start").map(drop),
    },
    Key {
        name: "track_for",
        example: r#""1h""#,
        read: |job, value| job.time(value, "keep no record").map(drop),
    },
    Key {
        name: "output",
        example: "String",
        read: |job, value| value.ty().map(|ty| job.output = Some(ty)),
    },
];

pub(crate) fn expand(input: &DeriveInput) -> Result<TokenStream> {
    check_shape(input)?;
    let settings: Settings = attr::parse(attr::on_type(input, "job")?, KEYS)?;
    settings.check_debounce()?;
    let Settings { kind, aliases, output, key, tenant, tags, unique, uniqueness, options, .. } =
        settings;
    let kind = kind.map_or_else(|| default_kind(&input.ident), Ok)?;
    if let Some(alias) = aliases.iter().find(|alias| alias.value() == kind.value()) {
        let message =
            format!("{:?} is already this job's kind; list only its former names", alias.value());
        return Err(Error::new(alias.span(), message));
    }
    if let (None, Some((name, span))) = (&unique, uniqueness) {
        let message = format!(
            "`{name}` needs to know which jobs are the same; add a key, as in `unique = \"{{order.id}}\"`"
        );
        return Err(Error::new(span, message));
    }
    let key = key.map(|template| template.method("key", input)).transpose()?;
    let tenant = tenant.map(|template| template.method("tenant_of_job", input)).transpose()?;
    let tags = Template::list_method(&tags, "tags_of_job", input)?;
    let unique = unique.map(|template| template.method("unique_key", input)).transpose()?;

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
            #key
            #tenant
            #tags
            #unique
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

fn priority(value: &Value<'_>) -> Result<TokenStream> {
    const WHAT: &str = r#""high", "normal" or "low""#;
    let expr = value.expr()?;
    if !matches!(expr, Expr::Lit(_)) && !is_negative(&expr) {
        return Ok(expr.into_token_stream());
    }
    let name = value.string_from(expr, WHAT)?;
    match name.value().trim().to_lowercase().as_str() {
        "high" => Ok(quote!(::rillwork::Priority::High)),
        "normal" => Ok(quote!(::rillwork::Priority::Normal)),
        "low" => Ok(quote!(::rillwork::Priority::Low)),
        _ => Err(value.expected(WHAT, name)),
    }
}

fn duration_tokens(duration: Duration) -> TokenStream {
    let (secs, nanos) = (duration.as_secs(), duration.subsec_nanos());
    quote!(::core::time::Duration::new(#secs, #nanos))
}
