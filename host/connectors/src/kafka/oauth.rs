//! SASL OAUTHBEARER, with client credentials.
//!
//! librdkafka can fetch tokens itself only if its build happened to find libcurl. Its callback for them runs
//! only while a client is polled, which some of ours never are. So a thread gives each client its tokens.

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use url::{Url, form_urlencoded};
use wasmhost_core::lock;
use wasmhost_schemas::http::{self, Http};

use super::native::Credentials;

const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";
const ID: &str = "sasl.oauthbearer.client.id";
const SECRET: &str = "sasl.oauthbearer.client.secret";
const SCOPE: &str = "sasl.oauthbearer.scope";
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const ROOTS: &str = "https.ca.location";
/// The properties that are read here. They have librdkafka's names, and so does `method`, which is ignored.
pub const PROPERTIES: [&str; 7] =
    [ENDPOINT, ID, SECRET, SCOPE, EXTENSIONS, ROOTS, "sasl.oauthbearer.method"];

/// What is said of a login that was not refused, and only did not get through. librdkafka says so too.
pub const TRANSPORT_FAILURE: &str = "transport failure";

/// For a token that does not say how long it lasts.
const USUAL_LIFETIME: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_secs(1);

/// Where the clients of one source or sink get their tokens. It holds a secret, and cannot be printed.
pub struct Issuer {
    http: Http,
    endpoint: Url,
    id: String,
    secret: String,
    scope: Option<String>,
    /// Names and values, in turn.
    extensions: Vec<String>,
    last: Mutex<Option<Token>>,
}

#[derive(Clone)]
struct Token {
    text: String,
    renew_at: SystemTime,
    expiry: SystemTime,
}

impl Issuer {
    pub fn new<'a>(property: impl Fn(&str) -> Option<&'a str>) -> Result<Self, String> {
        let needed = |name| property(name).ok_or_else(|| format!("OAUTHBEARER needs kafka.{name}"));
        let within = |name: &'static str| move |cause| format!("kafka.{name}: {cause}");
        let pairs = property(EXTENSIONS)
            .into_iter()
            .flat_map(|all| all.split(','))
            .map(|it| it.split_once('='));
        let pairs = pairs
            .collect::<Option<Vec<_>>>()
            .ok_or("expected 'name=value,…'".into())
            .map_err(within(EXTENSIONS))?;
        Ok(Self {
            endpoint: http::url(needed(ENDPOINT)?).map_err(within(ENDPOINT))?,
            id: needed(ID)?.into(),
            secret: needed(SECRET)?.into(),
            scope: property(SCOPE).map(String::from),
            extensions: pairs
                .into_iter()
                .flat_map(<[_; 2]>::from)
                .map(|it| it.trim().into())
                .collect(),
            http: property(ROOTS)
                .map_or(Ok(Http::default()), |it| Http::trusting(it.as_ref()))
                .map_err(within(ROOTS))?,
            last: Mutex::default(),
        })
    }

    /// Keeps a client in tokens until the sender that it gives is dropped.
    pub fn supply(self: Arc<Self>, client: Arc<Credentials>) -> std::io::Result<mpsc::Sender<()>> {
        let (alive, closed) = mpsc::channel();
        std::thread::Builder::new().name("oauth".into()).spawn(move || {
            while closed.recv_timeout(self.renew(&client)) == Err(mpsc::RecvTimeoutError::Timeout) {
            }
        })?;
        Ok(alive)
    }

    /// Gives the time until it must be called again.
    fn renew(&self, client: &Credentials) -> Duration {
        let set = self.token().and_then(|Token { text, renew_at, expiry }| {
            client.set_token(&text, expiry, &self.id, &self.extensions)?;
            Ok(renew_at.duration_since(SystemTime::now()).unwrap_or_default())
        });
        set.map_err(|cause| client.set_failure(&cause)).unwrap_or_default().max(RETRY)
    }

    /// The last one serves for half of its life, and for the rest while no other can be had.
    fn token(&self) -> Result<Token, String> {
        let mut last = lock(&self.last);
        match last.clone().filter(|token| token.expiry > SystemTime::now()) {
            Some(token) if token.renew_at > SystemTime::now() => Ok(token),
            valid => {
                self.fetch().map(|new| last.insert(new).clone()).or_else(|cause| valid.ok_or(cause))
            }
        }
    }

    fn fetch(&self) -> Result<Token, String> {
        let fields = [("grant_type", "client_credentials")]
            .into_iter()
            .chain(self.scope.as_deref().map(|it| ("scope", it)));
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let (issuer, now) = (self.endpoint.origin().ascii_serialization(), SystemTime::now());
        let sent = self.http.send(|client| {
            let request =
                client.post(self.endpoint.clone()).basic_auth(&self.id, Some(&self.secret));
            request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
        });
        let (status, answer) = match sent {
            Err(cause) if http::is_untrusted(&cause) => return Err(format!("{issuer}: {cause}")),
            Err(cause) => return Err(format!("{issuer}: {TRANSPORT_FAILURE}: {cause}")),
            Ok((status, _)) if http::is_outage(status) => {
                return Err(format!("{issuer}: {TRANSPORT_FAILURE}: {status}"));
            }
            Ok((status, answer)) => {
                (status, serde_json::from_slice(&answer).unwrap_or(Value::Null))
            }
        };
        let refusal = || {
            format!(
                "{issuer} answers {status}: {:.100}",
                answer["error"].as_str().unwrap_or("it has no token")
            )
        };
        let text = answer["access_token"].as_str().ok_or_else(refusal)?;
        let stated = answer["expires_in"].as_u64().map(Duration::from_secs);
        let lifetime = [stated, claimed_lifetime(text, now)].into_iter().flatten().min();
        let lifetime = lifetime.unwrap_or(USUAL_LIFETIME).min(Duration::from_secs(24 * 3600));
        Ok(Token { text: text.into(), renew_at: now + lifetime / 2, expiry: now + lifetime })
    }
}

/// What is left of the life of a token that is a JWT.
fn claimed_lifetime(token: &str, now: SystemTime) -> Option<Duration> {
    let claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?)
            .ok()?;
    Duration::from_secs(claims["exp"].as_u64()?)
        .checked_sub(now.duration_since(SystemTime::UNIX_EPOCH).ok()?)
}
