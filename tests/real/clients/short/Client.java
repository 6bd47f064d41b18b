import java.util.Map;
import org.openapitools.client.ApiClient;
import org.openapitools.client.api.CountApi;
import org.openapitools.client.api.GadgetApi;
import org.openapitools.client.api.TwinApi;
import org.openapitools.client.model.Gadget;
import org.openapitools.client.model.GadgetMaybe;
import org.openapitools.client.model.GadgetSpec;
import org.openapitools.client.model.IntOrString;
import org.openapitools.client.model.ObjectMeta;
import org.openapitools.client.model.Twin;
import org.openapitools.client.model.TwinSpec;

/** Drives a client that openapi-generator has generated with short names: Client URL TOKEN */
public class Client {
  private static final String NAMESPACE = "default";
  private static final String NAME = "short-java";

  public static void main(String[] arguments) throws Exception {
    ApiClient client = new ApiClient().setBasePath(arguments[0]);
    client.setBearerToken(arguments[1]);
    gadget(new GadgetApi(client));
    twin(new TwinApi(client));
    count(new CountApi(client));
    System.exit(0);
  }

  private static void gadget(GadgetApi api) throws Exception {
    var spec = new GadgetSpec().maybe(new GadgetMaybe()).port(new IntOrString(80));
    api.createGadget(NAMESPACE, new Gadget().metadata(new ObjectMeta().name(NAME)).spec(spec)).execute();
    api.patchGadget(NAME, NAMESPACE, Map.of("metadata", Map.of("labels", Map.of("by", NAME)))).execute();
    var read = api.getGadget(NAME, NAMESPACE).execute();
    assert NAME.equals(read.getMetadata().getLabels().get("by")) && read.getSpec().getPort().getInteger() == 80 : read;
    assert api.listGadgets(NAMESPACE).execute().getItems().contains(read);
    api.deleteGadget(NAME, NAMESPACE).execute();
  }

  private static void count(CountApi api) throws Exception {
    var count = api.getCount("newer", NAMESPACE).execute();
    count.getSpec().setTotal(count.getSpec().getTotal() + 1);
    api.replaceCount("newer", NAMESPACE, count).execute();
  }

  /** Of two fields that differ by an underscore, neither is lost by a get and a replace. */
  private static void twin(TwinApi api) throws Exception {
    var spec = new TwinSpec().copyPercent(1).putAdditionalProperty("copy_percent", 2);
    api.createTwin(NAMESPACE, new Twin().metadata(new ObjectMeta().name(NAME)).spec(spec)).execute();
    var stored = api.replaceTwin(NAME, NAMESPACE, api.getTwin(NAME, NAMESPACE).execute()).execute().getSpec();
    assert stored.getCopyPercent() == 1 && ((Number) stored.getAdditionalProperty("copy_percent")).intValue() == 2 : stored;
    api.deleteTwin(NAME, NAMESPACE).execute();
  }
}
