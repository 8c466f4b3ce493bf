//! A small HTTP server that stands in front of a registry, or plays its token server.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use harness::{loopback_address, until};

pub enum Conduct {
    Forward,
    Answer(u16, String),
    /// An empty answer with this header.
    Header(u16, String),
    HangUp,
    /// Sends this many bytes of the registry's answer, and hangs up.
    Break(usize),
    /// Forwards the request without its `Range`.
    IgnoreRange,
    /// Sends half of the registry's answer, and then nothing.
    Stall,
    /// Changes the last byte of the registry's answer.
    Corrupt,
}

impl Conduct {
    /// Sends the request that has this head to the same path at another host.
    pub fn redirect(head: &str, host: &str) -> Self {
        Self::Header(307, format!("Location: http://{host}{}", head.split(' ').nth(1).unwrap()))
    }

    pub fn challenge(tokens: &Front) -> Self {
        Self::Header(401, format!("WWW-Authenticate: Bearer realm=\"http://{}/token\"", tokens.host))
    }
}

type Rule = Box<dyn Fn(&str) -> Conduct + Send>;

pub struct Front {
    pub host: String,
    /// The rule, and the head of each request so far.
    state: Arc<Mutex<(Rule, Vec<String>)>>,
}

impl Front {
    pub fn before(registry: &str) -> Self {
        let listener = TcpListener::bind((loopback_address(), 0)).unwrap();
        let state = Arc::new(Mutex::new((Box::new(|_: &str| Conduct::Forward) as Rule, Vec::new())));
        let front = Self { host: listener.local_addr().unwrap().to_string(), state: state.clone() };
        let registry = registry.to_owned();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (state, registry) = (state.clone(), registry.clone());
                thread::spawn(move || serve(&client, &registry, &state));
            }
        });
        front
    }

    /// The rule is given each request's head, with any body after it.
    pub fn follow(&self, rule: impl Fn(&str) -> Conduct + Send + 'static) {
        self.state.lock().unwrap().0 = Box::new(rule);
    }

    /// Treats only requests that mention the text in this way.
    pub fn on(&self, text: String, conduct: fn() -> Conduct) {
        self.follow(move |head| if head.contains(&text) { conduct() } else { Conduct::Forward });
    }

    pub fn requests_for(&self, text: &str) -> usize {
        self.state.lock().unwrap().1.iter().filter(|head| head.contains(text)).count()
    }

    pub fn await_request_for(&self, text: &str) {
        until("the request has come", || self.requests_for(text) > 0);
    }
}

fn serve(mut client: &TcpStream, registry: &str, state: &Mutex<(Rule, Vec<String>)>) -> io::Result<()> {
    let mut reader = BufReader::new(client);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let mut head: String = lines.map(|line| line + "\r\n").collect();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut head)?;
    let conduct = {
        let mut state = state.lock().unwrap();
        state.1.push(head.clone());
        state.0(&head)
    };
    let mut answer = Vec::new();
    match &conduct {
        Conduct::HangUp => {}
        Conduct::Answer(status, body) => {
            let length = body.len();
            write!(
                answer,
                "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
            )?;
        }
        Conduct::Header(status, header) => {
            write!(
                answer,
                "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: 0\r\n{header}\r\n\r\n"
            )?;
        }
        Conduct::Forward | Conduct::Stall | Conduct::Corrupt | Conduct::Break(_) | Conduct::IgnoreRange => {
            if matches!(conduct, Conduct::IgnoreRange) {
                head = head.replace("range:", "ignored:");
            }
            let mut registry = TcpStream::connect(registry)?;
            write!(registry, "{head}Connection: close\r\n\r\n")?;
            registry.read_to_end(&mut answer)?;
        }
    }
    match conduct {
        Conduct::Stall => {
            client.write_all(&answer[..answer.len() / 2])?;
            return io::copy(&mut client, &mut io::sink()).map(drop);
        }
        Conduct::Corrupt => *answer.last_mut().unwrap() ^= 1,
        Conduct::Break(bytes) => answer.truncate(bytes),
        _ => {}
    }
    client.write_all(&answer)
}
