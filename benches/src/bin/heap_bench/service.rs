//! Load for the example service: four tenants at once, each sending its four kinds of request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

use natptr_benches::heap_worker::orders_as_json;
use natptr_benches::program::Program;
use natptr_benches::{Race, Results};

const TENANTS: usize = 4;
const KINDS: usize = 4;
/// A round must be long beside the start of its threads.
const REPEATS: usize = 20;

struct Client {
    connection: BufReader<TcpStream>,
    requests: [Vec<u8>; KINDS],
}

impl Client {
    fn new(address: &str, tenant: usize) -> Self {
        let request = |(path, body): (&str, Vec<u8>)| {
            let head = format!("POST {path} HTTP/1.1\r\nHost: service\r\nTenant: {tenant}\r\n");
            let head = head + "Content-Type: application/json\r\n";
            [format!("{head}Content-Length: {}\r\n\r\n", body.len()).into_bytes(), body].concat()
        };
        let requests = [
            ("/json", orders_as_json(100)),
            ("/unzip", zstd::encode_all(&*orders_as_json(1000), 3).unwrap()),
            ("/sort?rows=500", Vec::new()),
            ("/cache/settings", orders_as_json(10)),
        ];
        let connection = TcpStream::connect(address).unwrap();
        connection.set_nodelay(true).unwrap();
        Self { connection: BufReader::new(connection), requests: requests.map(request) }
    }

    fn send_each_kind(&mut self) {
        for request in &self.requests {
            self.connection.get_mut().write_all(request).unwrap();
            let lines = (&mut self.connection).lines().map(Result::unwrap);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            assert_eq!(head[0], "HTTP/1.1 200 OK");
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            self.connection.read_exact(&mut vec![0; length.unwrap().parse().unwrap()]).unwrap();
        }
    }
}

/// Races the service with budgets against the one without, if their paths are given.
pub fn race(paths: impl Iterator<Item = String>, results: &mut Results) {
    let mut race = Race::per_item(TENANTS * KINDS * REPEATS);
    for (name, path) in ["service/natptr", "service/no budgets"].into_iter().zip(paths) {
        let mut service = Program::start(Command::new(path).arg("0"));
        let address = service.read_line().replace("http://", "");
        let mut clients: Vec<_> =
            (0..TENANTS).map(|tenant| Client::new(&address, tenant)).collect();
        race.add(name, move |count| {
            let _running = &service;
            load(&mut clients, count as usize * REPEATS)
        });
    }
    race.run(results);
}

fn load(clients: &mut [Client], repeats: usize) -> Duration {
    let start = Instant::now();
    std::thread::scope(|threads| {
        for client in clients {
            threads.spawn(move || (0..repeats).for_each(|_| client.send_each_kind()));
        }
    });
    start.elapsed()
}
