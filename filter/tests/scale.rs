use rootcast_filter::*;
use std::time::Instant;
#[test]
fn scale() {
    for mode in 0..4 {
        for spread in [100usize, 100_000] {
            let mut r = vec![];
            for n in [100usize, 100_000] {
                let mut index = Index::default();
                let t = Instant::now();
                for i in 0..n {
                    let p = Pattern::new(&if mode == 0 {
                        format!("plant/{i:06}/*")
                    } else {
                        "plant/**".into()
                    })
                    .unwrap();
                    let c = match mode {
                        0 => None,
                        1 => Some(format!("subject == '{i:06}'")),
                        2 => Some(format!("subject == '{i:06}' or target == '{i:06}'")),
                        _ => Some(format!("body.k == 1 and subject == '{i:06}'")),
                    }
                    .map(|c| Constraint::parse(&c).unwrap());
                    index.insert(&p, c.as_ref(), i);
                }
                let ins = t.elapsed() / n as u32;
                let msgs: Vec<_> = (0..100_000)
                    .map(|j| {
                        let i = (j % spread) * 7919 % n;
                        (format!("plant/{i:06}/t"), format!("{i:06}"))
                    })
                    .collect();
                let best = (0..7)
                    .map(|_| {
                        let t = Instant::now();
                        let mut k = 0;
                        for (t, s) in &msgs {
                            let c = index.look_up(t);
                            k += c.unconditional().count();
                            c.evaluate(
                                &Facts::new(t, 0, Some(s), None, &[], Some(b"{\"k\":1}")),
                                |f| {
                                    if let Found::Match(_) = f {
                                        k += 1
                                    }
                                },
                            );
                        }
                        assert_eq!(k, 100_000);
                        t.elapsed() / 100_000
                    })
                    .min()
                    .unwrap();
                r.push((best, ins));
            }
            println!("{mode} spread {spread}: {r:?}");
        }
    }
}
