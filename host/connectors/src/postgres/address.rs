//! The options that say where a database is, and how to log in there.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use openssl::error::ErrorStack;
use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::store::X509StoreBuilder;
use percent_encoding::percent_decode_str;
use postgres::config::{Host, SslMode};
use postgres::{Client, Config};
use postgres_openssl::MakeTlsConnector;
use wasmhost_core::declaration::{OptionReader, one_of};

/// The parameters of a URL that libpq knows and the client lacks, or knows only in part.
const OF_TLS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// A connection on which nothing is acknowledged for so long is taken to be lost.
const SILENCE: Duration = Duration::from_secs(30);

/// It may hold a password, and is shown without that.
#[derive(Clone)]
pub struct Address {
    config: Config,
    tls: MakeTlsConnector,
}

#[derive(Clone, Copy, PartialEq)]
enum Verify {
    Nothing,
    Authority,
    Host,
}

impl Address {
    /// `client_name` is what the server shows of its sessions.
    pub fn new(base: &Path, client_name: &str, options: &mut OptionReader) -> Option<Self> {
        let address = options.require("url", |url| Self::parse(url, base));
        let [user, password] =
            ["user", "password"].map(|name| options.get(name, |it| Ok(it.to_owned())));
        let Self { mut config, tls } = address?;
        let from_environment = |name| std::env::var(name).ok();
        if let Some(user) =
            user.or(from_environment("PGUSER").filter(|_| config.get_user().is_none()))
        {
            config.user(&user);
        }
        if let Some(password) =
            password.or(from_environment("PGPASSWORD").filter(|_| config.get_password().is_none()))
        {
            config.password(password);
        }
        let connect_time = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIME);
        let silence = config.get_tcp_user_timeout().copied().unwrap_or(SILENCE);
        config
            .application_name(client_name)
            .connect_timeout(connect_time)
            .tcp_user_timeout(silence);
        config.keepalives_idle(silence / 2).keepalives_interval(CONNECT_TIME).notice_callback(drop);
        Some(Self { config, tls })
    }

    fn parse(url: &str, base: &Path) -> Result<Self, String> {
        let url = url.strip_prefix("jdbc:").unwrap_or(url);
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err("expected a URL such as 'postgresql://host:5432/database'".into());
        }
        let (place, query) = url.split_once('?').unwrap_or((url, ""));
        // The rest of the password would be taken for a host or a parameter, and be shown as that.
        let mut names = query.split('&').filter_map(|it| it.split('=').next());
        if place.matches('@').count() > 1 || names.any(|name| name.contains('@')) {
            return Err(
                "its password must have %40 for `@` and %3F for `?`, or be in `password`".into()
            );
        }
        let (mut of_tls, mut others) = (HashMap::new(), Vec::new());
        for parameter in query.split('&') {
            match parameter.split_once('=').filter(|(name, _)| OF_TLS.contains(name)) {
                Some((name, value)) => {
                    _ = of_tls
                        .insert(name, percent_decode_str(value).decode_utf8_lossy().into_owned())
                }
                None => others.push(parameter),
            }
        }
        let config = format!("{place}?{}", others.join("&")).parse::<Config>();
        let mut config = config.map_err(|cause| wasmhost_core::outage::root_cause(&cause))?;
        if config.get_hosts().is_empty() {
            return Err("it names no host".into());
        }
        let modes = [
            ("disable", (SslMode::Disable, Verify::Nothing)),
            ("prefer", (SslMode::Prefer, Verify::Nothing)),
            ("require", (SslMode::Require, Verify::Nothing)),
            ("verify-ca", (SslMode::Require, Verify::Authority)),
            ("verify-full", (SslMode::Require, Verify::Host)),
        ];
        let usual = if of_tls.contains_key("sslrootcert") { "verify-full" } else { "prefer" };
        let mode = one_of(&modes)(of_tls.get("sslmode").map_or(usual, |it| it));
        let (mode, verify) = mode.map_err(|cause| format!("sslmode: {cause}"))?;
        config.ssl_mode(mode);
        let tls = tls(verify, &of_tls, base).map_err(|cause| {
            let reason =
                cause.errors().first().and_then(|it| it.reason()).unwrap_or("they are not PEM");
            format!("the files of sslrootcert, sslcert and sslkey cannot be used: {reason}")
        });
        Ok(Self { config, tls: tls? })
    }

    pub fn connect(&self) -> Result<Client, postgres::Error> {
        self.config.connect(self.tls.clone())
    }
}

/// As in libpq, an authority that is given is checked in any mode.
fn tls(
    verify: Verify,
    parameters: &HashMap<&str, String>,
    base: &Path,
) -> Result<MakeTlsConnector, ErrorStack> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    let file = |name| {
        parameters
            .get(name)
            .filter(|it| *it != "system" && !it.contains('\0'))
            .map(|it| base.join(it))
    };
    builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    if let Some(roots) = file("sslrootcert") {
        builder.set_cert_store(X509StoreBuilder::new()?.build());
        builder.set_ca_file(roots)?;
    } else if verify == Verify::Nothing && !parameters.contains_key("sslrootcert") {
        builder.set_verify(SslVerifyMode::NONE);
    }
    file("sslcert").map_or(Ok(()), |it| builder.set_certificate_chain_file(it))?;
    file("sslkey").map_or(Ok(()), |it| builder.set_private_key_file(it, SslFiletype::PEM))?;
    let mut connector = MakeTlsConnector::new(builder.build());
    connector.set_callback(move |session, _| {
        session.set_verify_hostname(verify == Verify::Host);
        Ok(())
    });
    Ok(connector)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let port = self.config.get_ports().first().unwrap_or(&5432);
        match self.config.get_hosts().first() {
            Some(Host::Tcp(host)) => write!(f, "PostgreSQL at {host}:{port}"),
            Some(Host::Unix(folder)) => write!(f, "PostgreSQL at {}", folder.display()),
            None => write!(f, "PostgreSQL"),
        }
    }
}
