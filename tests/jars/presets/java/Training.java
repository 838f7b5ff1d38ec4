import static org.bytedeco.pytorch.global.torch.*;

import java.util.Arrays;
import org.bytedeco.javacpp.*;
import org.bytedeco.javacpp.indexer.*;
import org.bytedeco.pytorch.*;
import org.bytedeco.pytorch.Module;

/** Teaches a small network to tell the inside of a circle from the outside. */
public class Training {
    static class Net extends Module {
        final LinearImpl hidden = register_module("hidden", new LinearImpl(2, 16));
        final LinearImpl output = register_module("output", new LinearImpl(16, 2));

        Tensor forward(Tensor x) {
            return log_softmax(output.forward(dropout(tanh(hidden.forward(x)), 0.1, is_training())), 1);
        }

        @Override public void train(boolean on) {
            System.out.println("training: " + on);
            super.train(on);
        }
    }

    public static void main(String[] arguments) {
        set_num_threads(1);
        manual_seed(3);
        float[] points = new float[400];
        long[] inside = new long[200];
        for (int at = 0; at < 200; at++) {
            float x = points[2 * at] = (at * 37 % 101) / 50f - 1, y = points[2 * at + 1] = (at * 53 % 89) / 44f - 1;
            inside[at] = x * x + y * y < 0.5f ? 1 : 0;
        }
        Tensor input = Tensor.create(points, 200, 2), wanted = Tensor.create(inside);

        Net net = new Net();
        net.train(true);
        Adam optimizer = new Adam(net.parameters(), new AdamOptions(0.05));
        for (int step = 0; step <= 200; step++) {
            try (PointerScope scope = new PointerScope()) {
                optimizer.zero_grad();
                Tensor loss = nll_loss(net.forward(input), wanted);
                loss.backward();
                optimizer.step();
                if (step % 40 == 0) System.out.println("step " + step + ": " + Float.floatToIntBits(loss.item_float()));
            }
        }

        net.eval();
        Tensor scores = net.forward(input);
        System.out.println(scores.argmax(new LongOptional(1), false).eq(wanted).sum().item_long() + " of 200 are right");
        FloatIndexer each = scores.t().createIndexer();
        System.out.println(Arrays.toString(scores.shape()) + " " + scores.scalar_type().intern() + " " + Float.floatToIntBits(each.get(1, 7)));
        StringVector names = net.named_parameters().keys();
        for (BytePointer name : names.get()) System.out.println(name.getString());
    }
}
