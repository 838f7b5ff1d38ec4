//! The helpers that stand in for the presets' Java code.

use natptr::jars::Loader;
use natptr::prelude::*;
use natptr::{ErrorKind, Result};
use presets::org::bytedeco::leptonica::PIX;
use presets::org::bytedeco::opencv::global::{opencv_core, opencv_core::*, opencv_imgcodecs::*};
use presets::org::bytedeco::opencv::opencv_core::*;
use presets::org::bytedeco::pytorch::{self, Tensor, global::torch};

#[test]
fn a_mat_is_made_from_values() -> Result<()> {
    unsafe {
        let types = [
            Mat::new(&[1_u8])?,
            Mat::new((&[1_u8], true))?,
            Mat::new(&[1_i16])?,
            Mat::new(&[1])?,
            Mat::new(&[1_f32])?,
            Mat::new(&[1.0])?,
        ];
        assert_eq!(
            types.map(|it| it.type_().unwrap()),
            [CV_8UC1, CV_8SC1, CV_16UC1, CV_32SC1, CV_32FC1, CV_64FC1]
        );
        let values = FloatPointer::from_slice(&[1., 2., 3.])?;
        let (over, copy) = (Mat::new(&values)?, Mat::new((&values, true))?);
        values.put(2, 9.)?.close();
        assert_eq!(*over.create_buffer::<f32>()?.read()?, [1., 2., 9.]);
        assert_eq!(*copy.create_buffer::<f32>()?.read()?, [1., 2., 3.]);
        assert_eq!(
            Mat::new((1, 1, CV_8UC1, &BytePointer::new(2)?, true)).unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );

        let mut points = Point::new(2)?;
        points.set_position(1).set_x(5)?.set_y(6)?;
        let corners: IntIndexer = Mat::new((points.set_position(0), true))?.create_indexer()?;
        assert_eq!((corners.sizes(), corners.get([1, 0, 1])?), (&[2, 1, 2][..], 6));
    }
    Ok(())
}

#[test]
fn an_indexer_covers_a_region_and_no_more() -> Result<()> {
    unsafe {
        let image = Mat::new((4, 6, CV_16UC3, &Scalar::ZERO()?))?;
        let corner = image.apply(&Rect::new((4, 2, 2, 2))?)?;
        let pixels: UShortIndexer = corner.create_indexer()?;
        pixels.put([1, 1, 2], 7)?;
        assert_eq!(image.create_buffer::<i16>()?.read()?.last(), Some(&7));
        assert_eq!(corner.create_buffer::<i16>()?.limit(), 6 * 3 + 2 * 3);
        assert_eq!(pixels.get([2, 0, 0]).unwrap_err().kind(), ErrorKind::OutOfBounds);
        assert!(
            corner
                .create_indexer::<natptr::indexer::kind::Float>()
                .unwrap_err()
                .to_string()
                .contains("UShortIndexer")
        );

        let guard = pixels.write::<3>()?;
        assert_eq!(
            (corner.rows()?, corner.release().unwrap_err().kind()),
            (2, ErrorKind::Borrowed)
        );
        drop(guard);
        corner.close();
        assert_eq!(pixels.get([0, 0, 0]).unwrap_err().kind(), ErrorKind::Released);
    }
    Ok(())
}

#[test]
fn a_factory_owns_its_result() -> Result<()> {
    unsafe {
        let scope = PointerScope::open();
        let (image, matrix, pix) = (
            IplImage::create((5, 3, IPL_DEPTH_32F, 2))?,
            CvMat::create((2, 3, CV_64FC1))?,
            PIX::create((7, 2, 32))?,
        );
        let (pixels, values): (FloatIndexer, DoubleIndexer) =
            (image.create_indexer()?, matrix.create_indexer()?);
        assert_eq!(
            (pixels.sizes(), values.sizes(), pix.create_buffer::<u8>()?.limit()),
            (&[3, 5, 2][..], &[2, 3, 1][..], 56)
        );
        pixels.put([2, 4, 1], 1.5)?;
        assert_eq!(Mat::new(&image)?.create_buffer::<f32>()?.get(29)?, 1.5);
        let own_pixels = IntPointer::from_slice(&[1, 2])?;
        PIX::create((2, 1, 32, &own_pixels))?.create_buffer::<u8>()?.put(0, 5)?;
        assert_eq!(own_pixels.get(0)?, 5);
        drop(scope);
        assert!(image.is_null() && matrix.is_null() && pix.is_null());
    }
    Ok(())
}

#[test]
fn a_vector_is_filled_and_iterated() -> Result<()> {
    unsafe {
        let mats = [Mat::new(&[1])?, Mat::new(&[1, 2])?];
        let vector = MatVector::new(mats.iter())?;
        vector.push_back(&mats[0])?.push_back(&mats[1])?.pop_back()?;
        assert_eq!(vector.iter()?.map(|it| it?.rows()).collect::<Result<Vec<_>>>()?, [1, 2, 1]);
        assert_eq!((vector.put(&[&mats[1]])?.size()?, vector.empty()?), (1, false));
        assert_eq!(vector.get(5).unwrap_err().kind(), ErrorKind::Exception);
        assert_eq!(MatVector::new(())?.pop_back().unwrap_err().kind(), ErrorKind::InvalidArgument);
        assert_eq!(ByteVectorVector::new(&[&[1, 200][..], &[]])?.get(())?, [vec![1, 200], vec![]]);
        assert_eq!(pytorch::StringVector::new(&["a", "bc"])?.back()?.get_string()?, "bc");
    }
    Ok(())
}

#[test]
fn a_tensor_is_made_from_values() -> Result<()> {
    unsafe {
        let tensor = Tensor::create((&[1, 2, 3, 4, 5, 6], &[2_i64, 3]))?;
        let turned: IntIndexer = tensor.t()?.create_indexer()?;
        assert_eq!(
            (tensor.scalar_type()?, turned.sizes(), turned.get([2, 1])?),
            (torch::ScalarType::Int, &[3, 2][..], 6)
        );
        assert_eq!(tensor.sum(())?.create_buffer::<i64>()?.get(0)?, 21);
        assert_eq!(Tensor::create((&[255_u8], true))?.item_int()?, -1);
        assert_eq!(
            Tensor::create((&[true, false], &[3])).unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );

        let sizes = torch::ones(&[4, 5])?.sizes()?;
        assert_eq!(sizes.get(1)?, 5, "a slice keeps the tensor that it points into");
        let values = torch::from_blob((
            &DoublePointer::from_slice(&[0.5; 500])?,
            &[500],
            &pytorch::TensorOptions::new(torch::ScalarType::Double)?,
        ))?;
        assert_eq!(values.sum(())?.item_double()?, 250.0);
    }
    Ok(())
}

#[test]
fn a_base_class_shares_the_life_of_its_object() -> Result<()> {
    unsafe {
        let detector = presets::org::bytedeco::opencv::opencv_features2d::ORB::create(())?;
        let algorithm = detector.as_algorithm()?;
        drop(detector);
        assert!(algorithm.get_default_name()?.get_string()?.starts_with("Feature2D.ORB"));
    }
    Ok(())
}

#[test]
fn the_loader_loads_and_measures() -> Result<()> {
    assert!(Loader::load(opencv_core::CLASS)?.ends_with("libjniopencv_core.so"));
    assert_eq!((Loader::sizeof(Rect::CLASS)?, Loader::offsetof(IplROI::CLASS, "width")?), (16, 12));
    assert!(unsafe { imread(&BytePointer::from_string("no such file")?)?.empty()? });
    Ok(())
}
