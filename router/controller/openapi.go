package controller

import (
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/events"
	"github.com/kaon-faas/kaon/router/controller/client"
)

type object = map[string]any

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// openAPI describes the operations that the server really has.
func (c *Controller) openAPI() object {
	paths, schemas := map[string]object{}, object{}
	content := func(t reflect.Type, raw string) object {
		if t != nil {
			return object{"application/json": object{"schema": schemaOf(t, schemas)}}
		}
		return object{raw: object{}}
	}
	for _, op := range c.operations() {
		success := object{"description": http.StatusText(op.status)}
		if op.out != nil || op.rawOut != "" {
			success["content"] = content(op.out, op.rawOut)
		}
		parameters := []object{}
		for _, match := range pathParameter.FindAllStringSubmatch(op.path, -1) {
			parameters = append(parameters, object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}})
		}
		for name, meaning := range op.query {
			parameters = append(parameters, object{"name": name, "in": "query", "description": meaning, "schema": object{"type": "string"}})
		}
		described := object{
			"operationId": op.id, "summary": op.summary, "parameters": parameters,
			"responses": object{
				strconv.Itoa(op.status): success,
				"default":               object{"description": "A refusal", "content": content(reflect.TypeFor[client.Error](), "")},
			},
		}
		if op.in != nil || op.rawIn != "" {
			described["requestBody"] = object{"required": true, "content": content(op.in, op.rawIn)}
		}
		if op.public {
			described["security"] = []object{}
		} else {
			described["description"] = "For the role " + op.rights().Roles() + "."
		}
		if paths[op.path] == nil {
			paths[op.path] = object{}
		}
		paths[op.path][strings.ToLower(op.method)] = described
	}
	return object{
		"openapi":    "3.0.3",
		"info":       object{"title": "Kaon", "version": c.Info.Version, "description": "Fields that have no effect are reported in Warning headers."},
		"paths":      paths,
		"security":   []object{{"token": []string{}}},
		"components": object{"schemas": schemas, "securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}}},
	}
}

// schemaOf refers to a type's schema, which it adds to schemas.
func schemaOf(t reflect.Type, schemas object) object {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.Map {
		return object{"type": "object"}
	}
	if strings.HasPrefix(t.Name(), "List[") {
		return object{"type": "object", "required": []string{"items"}, "properties": object{
			"items": object{"type": "array", "items": schemaOf(t.Field(0).Type.Elem(), schemas)},
		}}
	}
	if schemas[t.Name()] == nil {
		reflector := jsonschema.Reflector{
			Anonymous: true, DoNotReference: true, AllowAdditionalProperties: true, RequiredFromJSONSchemaTags: true, Mapper: foreignSchema,
		}
		schema := reflector.ReflectFromType(t)
		schema.Version = ""
		schemas[t.Name()] = schema
	}
	return object{"$ref": "#/components/schemas/" + t.Name()}
}

// foreignSchema covers the types whose JSON is not their fields, and those that Kubernetes documents.
func foreignSchema(t reflect.Type) *jsonschema.Schema {
	switch {
	case t == reflect.TypeFor[[]byte]():
		return &jsonschema.Schema{Type: "string", Format: "byte"}
	case t == reflect.TypeFor[events.Event]():
		return &jsonschema.Schema{Type: "object", Description: "A CloudEvent, in its JSON format"}
	case t == reflect.TypeFor[map[string][]byte](), t == reflect.TypeFor[map[string]*string]():
		return &jsonschema.Schema{Type: "object", Description: "Values by key, in base64 but for a ConfigMap's data. One that is withheld is null, and writing null keeps it"}
	case t == reflect.TypeFor[metav1.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case t == reflect.TypeFor[metav1.Duration]():
		return &jsonschema.Schema{Type: "string", Description: "A duration, such as 90s"}
	case t == reflect.TypeFor[metav1.ObjectMeta](), t == reflect.TypeFor[metav1.Condition]():
		return nil
	case t.Kind() == reflect.Struct && strings.HasPrefix(t.PkgPath(), "k8s.io/"):
		return &jsonschema.Schema{Type: "object", Description: "Kubernetes's " + t.Name()}
	}
	return nil
}
