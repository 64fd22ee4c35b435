//! Which URLs a grant allows, and which of a name's addresses.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::{fmt, io};

use url::{Host, Url};

use super::message::Problem;

/// Where requests go, as URLs are compared: a name is in lower case, and a port is explicit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Origin {
    pub(super) is_secure: bool,
    pub(super) host: Host,
    pub(super) port: u16,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Allowlist(pub(super) Vec<Origin>);

impl Origin {
    pub(super) fn of(url: &Url) -> Result<Self, Problem> {
        let ("http" | "https", Some(host), Some(port)) =
            (url.scheme(), url.host(), url.port_or_known_default())
        else {
            return Err(Problem::invalid("the URL must begin with http:// or https://"));
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Problem::invalid("the URL has a user name; send an Authorization header"));
        }
        Ok(Self { is_secure: url.scheme() == "https", host: host.to_owned(), port })
    }

    fn address(&self) -> Option<SocketAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some((address, self.port).into()),
            Host::Ipv6(address) => Some((address, self.port).into()),
        }
    }

    /// The error for a request that no grant covers.
    pub(super) fn not_granted(&self) -> Problem {
        Problem::Denied(format!(
            "requests to {self}; to allow them, add GRANT (hosts = '{self}') to CREATE PLUGIN"
        ))
    }
}

/// As a grant would name it.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.is_secure, self.port) {
            (false, 80) | (true, 443) => write!(f, "{}", self.host),
            (_, port) => write!(f, "{}:{port}", self.host),
        }
    }
}

impl Allowlist {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut origins = Vec::new();
        for entry in text.split(',').map(str::trim) {
            let urls = match entry.contains("://") {
                true => vec![entry.to_owned()],
                false => vec![format!("http://{entry}"), format!("https://{entry}")],
            };
            for url in urls {
                origins.push(bare_origin(&url).ok_or_else(|| {
                    format!(
                        "`{entry}` is not a host such as api.example.org, 127.0.0.1:8080 or \
                         https://api.example.org"
                    )
                })?);
            }
        }
        Ok(Self(origins))
    }

    /// The addresses to connect to for a granted `origin`. They come from one answer of `resolve`,
    /// so a name cannot pass the check and then lead elsewhere.
    pub(super) fn addresses(
        &self,
        origin: &Origin,
        resolve: impl FnOnce(&str) -> io::Result<Vec<IpAddr>>,
    ) -> Result<Vec<SocketAddr>, Problem> {
        let Host::Domain(name) = &origin.host else { return Ok(Vec::from_iter(origin.address())) };
        let found = resolve(name).map_err(Problem::unreachable)?.into_iter();
        let found = found.map(|address| SocketAddr::new(address.to_canonical(), origin.port));
        let (allowed, denied): (Vec<_>, Vec<_>) = found.partition(|address| {
            is_public(address.ip()) || self.0.iter().any(|it| it.address() == Some(*address))
        });
        match denied.first() {
            Some(address) if allowed.is_empty() => Err(Problem::Denied(format!(
                "requests to {origin}, which has the private address {address}; to allow them, add \
                 that address to the grant: hosts = '{origin}, {address}'"
            ))),
            _ => Ok(allowed),
        }
    }
}

/// `None` if `url` has a path, a wildcard or the like, which would seem to mean something.
fn bare_origin(url: &str) -> Option<Origin> {
    let is_plain = !url.contains(|it: char| it == '*' || it.is_whitespace());
    let url = Url::parse(url).ok()?;
    let is_bare = url.path() == "/" && url.query().is_none() && url.fragment().is_none();
    if is_plain && is_bare { Origin::of(&url).ok() } else { None }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            let is_reserved = matches!(
                address.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(address.is_loopback()
                || address.is_private()
                || address.is_link_local()
                || is_reserved)
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address that they hold.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(url: &str) -> Result<Origin, Problem> {
        Origin::of(&Url::parse(url).unwrap())
    }

    fn allows(grant: &str, url: &str) -> bool {
        origin(url).is_ok_and(|it| Allowlist::parse(grant).unwrap().0.contains(&it))
    }

    /// What would be connected to, if `api.test:8080` resolved to the addresses in `answer`.
    fn addresses(grant: &str, answer: &[&str]) -> Result<Vec<String>, String> {
        let resolve = |_: &str| Ok(answer.iter().map(|it| it.parse().unwrap()).collect());
        let origin = origin("http://api.test:8080").unwrap();
        let found = Allowlist::parse(grant).unwrap().addresses(&origin, resolve);
        found.map(|all| all.iter().map(ToString::to_string).collect()).map_err(|it| it.to_string())
    }

    #[test]
    fn a_grant_covers_exactly_its_hosts_and_ports() {
        let grant = "API.test, b.test:8080 , https://c.test, [::1]:9";
        for url in "http://api.test/a https://Api.Test:443 https://b.test:8080 https://c.test \
                    http://[0::1]:9"
            .split(' ')
        {
            assert!(allows(grant, url), "{url}");
        }
        for url in "http://api.test:443 http://api.test:8080 http://b.test http://c.test \
                    http://api.test. http://x.api.test http://xapi.test http://api.test.x \
                    http://api.test@x.test http://me@api.test http://x.test#@api.test ftp://api.test"
            .split(' ')
        {
            assert!(!allows(grant, url), "{url}");
        }
    }

    #[test]
    fn what_is_no_plain_host_cannot_be_granted() {
        for grant in ["", "a,", "*", "*.a.test", "a.test/v1", "a b", "a:99999", "me@a", "ftp://a"] {
            assert!(Allowlist::parse(grant).is_err(), "{grant}");
        }
    }

    #[test]
    fn a_name_with_only_private_addresses_is_denied() {
        for private in "127.0.0.2 10.1.2.3 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 0.0.0.0 \
                        224.0.0.1 :: ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1::"
            .split(' ')
        {
            let denial = addresses("api.test:8080", &[private]).unwrap_err();
            assert!(denial.contains("hosts = 'api.test:8080, "), "{denial}");
        }
    }

    #[test]
    fn only_public_and_granted_addresses_are_connected_to() {
        let answer = ["10.0.0.1", "192.0.2.1", "10.0.0.2", "2001:db8::1"];
        let found = addresses("api.test:8080, 10.0.0.1:9, 10.0.0.2:8080", &answer);
        assert_eq!(found.unwrap(), ["192.0.2.1:8080", "10.0.0.2:8080", "[2001:db8::1]:8080"]);
    }
}
