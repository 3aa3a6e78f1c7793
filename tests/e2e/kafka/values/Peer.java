import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.TextFormat;
import com.google.protobuf.TimestampProto;
import com.google.protobuf.WrappersProto;
import java.io.ByteArrayOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.Encoder;
import org.apache.avro.io.EncoderFactory;

/**
 * Avro and Protobuf as their own Java libraries write and read them: {@code avro|protobuf SCHEMA SAMPLES [BASE64...]}.
 *
 * <p>Prints each sample's bytes in base64. Given messages, it fails unless they read as the samples do.
 */
class Peer {
    interface Codec {
        Object parse(String sample) throws Exception;

        byte[] encode(Object value) throws Exception;

        Object decode(byte[] bytes) throws Exception;
    }

    record Avro(Schema schema) implements Codec {
        public Object parse(String sample) throws Exception {
            return new GenericDatumReader<GenericRecord>(schema).read(null, DecoderFactory.get().jsonDecoder(schema, sample));
        }

        public byte[] encode(Object value) throws Exception {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            // This encoder gives each block its size, which ours never does.
            Encoder encoder = EncoderFactory.get().blockingBinaryEncoder(bytes, null);
            new GenericDatumWriter<Object>(schema).write(value, encoder);
            encoder.flush();
            return bytes.toByteArray();
        }

        public Object decode(byte[] bytes) throws Exception {
            return new GenericDatumReader<GenericRecord>(schema).read(null, DecoderFactory.get().binaryDecoder(bytes, null));
        }
    }

    record Protobuf(Descriptor type) implements Codec {
        static Protobuf of(String descriptor) throws Exception {
            FileDescriptor[] imports = {TimestampProto.getDescriptor(), WrappersProto.getDescriptor()};
            FileDescriptor file = FileDescriptor.buildFrom(TextFormat.parse(descriptor, FileDescriptorProto.class), imports);
            return new Protobuf(file.findMessageTypeByName("Order"));
        }

        public Object parse(String sample) throws Exception {
            DynamicMessage.Builder message = DynamicMessage.newBuilder(type);
            TextFormat.merge(sample, message);
            return message.build();
        }

        public byte[] encode(Object value) {
            return ((DynamicMessage) value).toByteArray();
        }

        public Object decode(byte[] bytes) throws Exception {
            return DynamicMessage.parseFrom(type, bytes);
        }
    }

    public static void main(String[] arguments) throws Exception {
        String schema = Files.readString(Path.of(arguments[1]));
        Codec codec = arguments[0].equals("avro") ? new Avro(new Schema.Parser().parse(schema)) : Protobuf.of(schema);
        int next = 3;
        for (String sample : Files.readString(Path.of(arguments[2])).split("\n\n")) {
            byte[] own = codec.encode(codec.parse(sample));
            System.out.println(Base64.getEncoder().encodeToString(own));
            if (arguments.length > 3) {
                Object found = codec.decode(Base64.getDecoder().decode(arguments[next++]));
                if (!found.toString().equals(codec.decode(own).toString())) {
                    throw new AssertionError("read " + found + ", but expected " + codec.decode(own));
                }
            }
        }
    }
}
