//! Finds the features of a scene in a turned copy of it.

use presets::hash_code;
use presets::org::bytedeco::opencv::global::{opencv_core::*, opencv_imgproc::*};
use presets::org::bytedeco::opencv::{opencv_core::*, opencv_features2d::*};

fn main() -> natptr::Result<()> {
    unsafe {
        let scene = Mat::new((400, 400, CV_8UC1, &Scalar::new(30.0)?))?;
        let random = RNG::new(7)?;
        for _ in 0..120 {
            let bounds = Rect::new((
                random.uniform((0, 380))?,
                random.uniform((0, 380))?,
                random.uniform((8, 50))?,
                random.uniform((8, 50))?,
            ))?;
            rectangle((
                &scene,
                &bounds,
                &Scalar::new(f64::from(random.uniform((60_i32, 255))?))?,
                FILLED,
                LINE_8,
                0,
            ))?;
        }
        let turned = Mat::new(())?;
        warpAffine((
            &scene,
            &turned,
            &getRotationMatrix2D(&Point2f::new((200.0, 200.0))?, 20.0, 0.9)?,
            &scene.size()?,
        ))?;

        let detector = ORB::create(())?;
        detector.set_max_features(300)?;
        println!(
            "{}, empty: {}",
            detector.get_default_name()?.get_string()?.trim_end_matches('\0'),
            detector.empty()?
        );
        let (here, there) = (KeyPointVector::new(())?, KeyPointVector::new(())?);
        let (described, described_there) = (Mat::new(())?, Mat::new(())?);
        detector.detect_and_compute((&scene, &Mat::new(())?, &here, &described))?;
        detector.detect_and_compute((&turned, &Mat::new(())?, &there, &described_there))?;
        let mut bytes = vec![0; (described.rows()? * described.cols()?) as usize];
        described.data()?.get_slice(&mut bytes)?;
        println!("{} and {} features, hash {}", here.size()?, there.size()?, hash_code(&bytes));

        let matcher = BFMatcher::new((NORM_HAMMING, false))?;
        let candidates = DMatchVectorVector::new(())?;
        matcher.knn_match((&described, &described_there, &candidates, 2))?;
        let good = DMatchVector::new(())?;
        for at in 0..candidates.size()? {
            let pair = candidates.get(at)?;
            if pair.get(0)?.distance()? < 0.7 * pair.get(1)?.distance()? {
                good.push_back(&pair.get(0)?)?;
            }
        }
        println!("{} good matches", good.size()?);
        for at in (0..good.size()?).step_by(10) {
            let found = good.get(at)?;
            let (from, to) = (
                here.get(i64::from(found.query_idx()?))?.pt()?,
                there.get(i64::from(found.train_idx()?))?.pt()?,
            );
            println!(
                "{} to {} by {}",
                from.x()?.to_bits(),
                to.y()?.to_bits(),
                found.distance()? as i32
            );
        }
        println!(
            "as its own class again: {}",
            ORB::new(&detector.as_algorithm()?)?.get_max_features()?
        );
    }
    Ok(())
}
