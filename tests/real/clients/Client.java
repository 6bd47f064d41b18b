import java.util.List;
import java.util.Map;
import org.openapitools.client.ApiClient;
import org.openapitools.client.api.ArgoprojIoV1alpha1Api;
import org.openapitools.client.api.InfrastructureClusterXk8sIoV1beta2Api;
import org.openapitools.client.api.ShapesExampleComV1Api;
import org.openapitools.client.model.ArgoprojRolloutManagerV1alpha1;
import org.openapitools.client.model.InfrastructureClusterAWSMachineV1beta2;
import org.openapitools.client.model.InfrastructureClusterAWSMachineV1beta2Spec;
import org.openapitools.client.model.ObjectMeta;
import org.openapitools.client.model.ShapesExampleComGadgetV1;

/** Drives a client that openapi-generator has generated: Client URL TOKEN */
public class Client {
  private static final String NAMESPACE = "default";
  private static final String NAME = "java";
  private static final Map<String, Object> LABEL = Map.of("metadata", Map.of("labels", Map.of("by", NAME)));

  public static void main(String[] arguments) throws Exception {
    ApiClient client = new ApiClient().setBasePath(arguments[0]);
    client.setBearerToken(arguments[1]);
    machine(new InfrastructureClusterXk8sIoV1beta2Api(client));
    manager(new ArgoprojIoV1alpha1Api(client));
    gadget(new ShapesExampleComV1Api(client));
    System.exit(0);
  }

  private static void checkLabelled(ObjectMeta read, List<ObjectMeta> listed) {
    assert NAME.equals(read.getLabels().get("by")) && listed.contains(read) : read;
  }

  private static void machine(InfrastructureClusterXk8sIoV1beta2Api api) throws Exception {
    var machine = new InfrastructureClusterAWSMachineV1beta2().apiVersion("infrastructure.cluster.x-k8s.io/v1beta2").kind("AWSMachine");
    machine.metadata(new ObjectMeta().name(NAME)).spec(new InfrastructureClusterAWSMachineV1beta2Spec().instanceType("t3.small"));
    api.createInfrastructureClusterXK8sIoV1beta2NamespacedAWSMachine(NAMESPACE, machine).execute();
    api.patchInfrastructureClusterXK8sIoV1beta2NamespacedAWSMachine(NAME, NAMESPACE, LABEL).execute();
    checkLabelled(
        api.readInfrastructureClusterXK8sIoV1beta2NamespacedAWSMachine(NAME, NAMESPACE).execute().getMetadata(),
        api.listInfrastructureClusterXK8sIoV1beta2NamespacedAWSMachine(NAMESPACE).execute().getItems().stream().map(item -> item.getMetadata()).toList());
    api.deleteInfrastructureClusterXK8sIoV1beta2NamespacedAWSMachine(NAME, NAMESPACE).execute();
  }

  private static void manager(ArgoprojIoV1alpha1Api api) throws Exception {
    var manager = new ArgoprojRolloutManagerV1alpha1().apiVersion("argoproj.io/v1alpha1").kind("RolloutManager");
    api.createArgoprojIoV1alpha1NamespacedRolloutManager(NAMESPACE, manager.metadata(new ObjectMeta().name(NAME))).execute();
    api.patchArgoprojIoV1alpha1NamespacedRolloutManager(NAME, NAMESPACE, LABEL).execute();
    checkLabelled(
        api.readArgoprojIoV1alpha1NamespacedRolloutManager(NAME, NAMESPACE).execute().getMetadata(),
        api.listArgoprojIoV1alpha1NamespacedRolloutManager(NAMESPACE).execute().getItems().stream().map(item -> item.getMetadata()).toList());
    api.deleteArgoprojIoV1alpha1NamespacedRolloutManager(NAME, NAMESPACE).execute();
  }

  private static void gadget(ShapesExampleComV1Api api) throws Exception {
    var gadget = ShapesExampleComGadgetV1.fromJson("""
        {"apiVersion": "shapes.example.com/v1", "kind": "Gadget", "metadata": {"name": "java"},
         "spec": {"colour": "on", "maybe": {}, "port": 80, "open": {"known": "a", "more": {"b": "c"}}, "anything": ["d"]}}""");
    api.createShapesExampleComV1NamespacedGadget(NAMESPACE, gadget).execute();
    api.patchShapesExampleComV1NamespacedGadget(NAME, NAMESPACE, LABEL).execute();
    var read = api.readShapesExampleComV1NamespacedGadget(NAME, NAMESPACE).execute();
    checkLabelled(read.getMetadata(), api.listShapesExampleComV1NamespacedGadget(NAMESPACE).execute().getItems().stream().map(item -> item.getMetadata()).toList());
    var spec = api.replaceShapesExampleComV1NamespacedGadget(NAME, NAMESPACE, read).execute().getSpec();
    assert Map.of("b", "c").equals(spec.getOpen().getAdditionalProperty("more")) && List.of("d").equals(spec.getAnything()) : spec;
    api.deleteShapesExampleComV1NamespacedGadget(NAME, NAMESPACE).execute();
  }
}
